package seglog_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/daybook/daybook/seglog"
)

func Example() {
	dir, err := os.MkdirTemp("", "seglog")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	wal, err := seglog.Open(dir, seglog.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer wal.Close()

	// Both are on the disk when Append returns.
	if _, err := wal.Append([]byte("hello"), []byte("world")); err != nil {
		log.Panic(err)
	}
	for record, err := range wal.Records(context.Background(), 1) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(record.Seq, string(record.Data))
	}
	// Output:
	// 1 hello
	// 2 world
}
