// Package sum adds up numbers.
package sum

import (
	"strconv"
	"strings"
)

// Sum adds up a text that has one number on each line.
func Sum(text string) (total int, err error) {
	for _, word := range strings.Fields(text) {
		number, err := strconv.Atoi(word)
		if err != nil {
			return 0, err
		}
		total += number
	}
	return total, nil
}
