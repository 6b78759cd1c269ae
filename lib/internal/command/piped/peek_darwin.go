package piped

import "os"

// macOS has no way to look into a pipe, or to ask who writes to it, so only a file can bring a record.

func peekPipe(*os.File, []byte) (n int, open bool) { return 0, false }

func peekSocket(*os.File, []byte) (n int, open bool) { return 0, false }
