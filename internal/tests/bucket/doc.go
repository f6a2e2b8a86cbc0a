// Package bucket tests a journal whose history is in a bucket: upload and eviction, reading and
// restoring from the bucket, outages, and copies of a journal that share it.
package bucket
