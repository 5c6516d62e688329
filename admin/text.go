package admin

import (
	"strconv"
	"strings"
)

// maxText is the length of the longest id, which so is never cut.
const maxText = 1024

// displayText makes any bytes fit for JSON, eyes and logs. What could hide, reorder or
// pass for other text becomes a Go string literal, as in the locker's logs, so
// two ids never look the same for that reason.
func displayText(s string) string {
	if len(s) > maxText {
		return displayText(s[:maxText]) + "…"
	}
	if quoted := strconv.Quote(s); len(quoted) != len(s)+2 || strings.TrimSpace(s) != s {
		return quoted
	}
	return s
}

// parseDisplayText is the inverse of text for an id. It leaves alone what is not a literal.
func parseDisplayText(s string) string {
	if raw, err := strconv.Unquote(s); err == nil && s[0] == '"' {
		return raw
	}
	return s
}
