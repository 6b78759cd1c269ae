package progress

import (
	"os"
	"strings"
	"testing"
)

func TestNoBarWithoutATerminal(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/log")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	if New(file, "text", "app") != nil || New(new(strings.Builder), "text", "app") != nil {
		t.Error("a bar would be drawn into a log")
	}
}

func TestALogLineErasesTheBar(t *testing.T) {
	var screen strings.Builder
	bar := &Bar{terminal: &screen, label: "app.tar"}
	bar.Update(50, 100)
	if _, err := bar.Write([]byte("retrying\n")); err != nil {
		t.Fatal(err)
	}
	if got := screen.String(); !strings.Contains(got, "50%") || !strings.HasSuffix(got, " \rretrying\n") {
		t.Errorf("got %q", got)
	}
}
