package hint

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestTheOutermostHintWinsAndTheErrorIsUnchanged(t *testing.T) {
	inner := fmt.Errorf("read: %w", With(io.EOF, "try %d more times", 2))
	if got := Of(inner); got != "try 2 more times" {
		t.Errorf("the wrapped hint is %q", got)
	}
	outer := With(inner, "give up")
	if Of(outer) != "give up" || outer.Error() != "read: EOF" || !errors.Is(outer, io.EOF) {
		t.Errorf("got %q with the hint %q", outer, Of(outer))
	}
}

func TestNoErrorOrNoHint(t *testing.T) {
	if err := With(nil, "a remedy"); err != nil {
		t.Errorf("a hint made an error of nil: %v", err)
	}
	if got := Of(io.EOF); got != "" {
		t.Errorf("a plain error has the hint %q", got)
	}
}
