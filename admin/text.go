package admin

import (
	"strconv"
	"strings"
)

// maxText is the length of the longest id, so that no id is ever cut.
const maxText = 1024

// displayText makes any bytes safe to put in JSON, on the page and in logs. Text with
// characters that are invisible, or that reorder or imitate others, becomes a Go string
// literal, as in the locker's logs. So such characters never make two ids look the same.
func displayText(s string) string {
	if len(s) > maxText {
		return displayText(s[:maxText]) + "…"
	}
	if quoted := strconv.Quote(s); len(quoted) != len(s)+2 || strings.TrimSpace(s) != s {
		return quoted
	}
	return s
}

// parseDisplayText is the inverse of displayText for an id. It leaves alone what is not a literal.
func parseDisplayText(s string) string {
	if raw, err := strconv.Unquote(s); err == nil && s[0] == '"' {
		return raw
	}
	return s
}
