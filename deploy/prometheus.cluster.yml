global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: daybook
    authorization:
      # From `daybook key --metrics`. The path is relative to this file.
      credentials_file: metrics.token
    static_configs:
      - targets: ["a:8080", "b:8080", "c:8080"]
