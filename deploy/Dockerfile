# From the repository's root: docker build -f deploy/Dockerfile -t daybook .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/daybook ./cmd/daybook \
 && mkdir /out/data

# This has root certificates, for Kafka and S3, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/daybook /usr/local/bin/daybook
# A new volume takes its owner from this folder.
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
VOLUME /data
# The journal lies one level down, clear of a file system's lost+found.
ENV DAYBOOK_DIR=/data/journal
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/daybook"]
# A server that is not on loopback needs keys: mount their folder at /etc/daybook. It also
# refuses to start until it is given either DAYBOOK_TLS_CERT and DAYBOOK_TLS_KEY, or
# DAYBOOK_ALLOW_PLAIN_HTTP=true.
CMD ["serve", "--listen", ":8080", "--keys", "/etc/daybook/keys.toml"]
