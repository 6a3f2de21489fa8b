package sum

import (
	"fmt"
	"os"
	"runtime"
	"testing"
)

// Reads numbers from the source tree, and leaves their total in the build tree.
func TestSum(t *testing.T) {
	text, err := os.ReadFile("testdata/numbers.txt")
	if err != nil {
		t.Fatal(err)
	}
	total, err := Sum(string(text))
	if err != nil {
		t.Fatal(err)
	}
	report := fmt.Sprintf("%d on %s\n", total, runtime.GOARCH)
	if err := os.WriteFile("build/total.txt", []byte(report), 0o644); err != nil {
		t.Fatal(err)
	}
	if total != 42 {
		t.Errorf("the total is %d", total)
	}
}
