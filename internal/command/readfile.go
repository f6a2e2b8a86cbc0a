package command

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// pipePatience is how long [ReadFile] waits for the end of a pipe or a terminal.
const pipePatience = 5 * time.Second

// ReadFile is [os.ReadFile] for a file that a user names, such as settings, keys or a
// certificate. It refuses a file of more than limit bytes without reading the rest, and
// a pipe that has no writer or does not end. Its errors name the path.
func ReadFile(path string, limit int64) ([]byte, error) {
	// Without O_NONBLOCK, opening a FIFO waits for a writer for ever.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	_ = file.SetReadDeadline(time.Now().Add(pipePatience)) // a regular file takes no deadline, and needs none
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("%s is not a regular file, and did not end within %s", path, pipePatience)
	case err != nil:
		return nil, err
	case int64(len(data)) > limit:
		return nil, fmt.Errorf("%s is larger than %s, which is the limit for such a file", path, Size(limit))
	case len(data) == 0 && info.Mode()&fs.ModeNamedPipe != 0:
		return nil, fmt.Errorf("%s is a pipe that nothing has written to", path)
	}
	return data, nil
}
