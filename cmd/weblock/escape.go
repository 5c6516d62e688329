package main

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// quote returns text as one word that cannot act on a terminal or pass for
// other text: as it is, or else as a Go string literal.
func quote(text string) string {
	quoted := strconv.Quote(text)
	if len(quoted) != len(text)+2 || text == "" || strings.Contains(text, " ") {
		return quoted
	}
	return text
}

// escape spells out whatever is not printable in a sentence.
func escape(text string) string { return escapeUnless(text, strconv.IsPrint) }

// escapeInvalid spells out only the bytes that are not UTF-8.
func escapeInvalid(text string) string {
	return escapeUnless(text, func(rune) bool { return true })
}

func escapeUnless(text string, keep func(rune) bool) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if piece := text[:size]; keep(r) && utf8.ValidString(piece) {
			b.WriteString(piece)
		} else {
			quoted := strconv.Quote(piece)
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return b.String()
}

// escapeJSON rewrites a JSON document, without changing what it means, so that
// it has none of the controls that encoding/json leaves in strings: DEL, the C1
// set and those that reorder text.
func escapeJSON(document []byte) []byte {
	var b bytes.Buffer
	for _, r := range string(document) {
		if r == '\n' || strconv.IsPrint(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.Bytes()
}
