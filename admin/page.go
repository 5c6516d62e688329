package admin

import (
	"crypto/sha256"
	_ "embed" // the page's files
	"encoding/base64"
	"strings"
	"sync"
)

var (
	//go:embed page/index.html
	markup string
	//go:embed page/style.css
	style string
	//go:embed page/common.js
	commonScript string
	//go:embed page/table.js
	tableScript string
	//go:embed page/contention.js
	contentionScript string
	//go:embed page/release.js
	releaseScript string
	//go:embed page/live.js
	liveScript string
)

type document struct {
	html   []byte
	policy string
}

// page is one document with no data in it, so it needs no other URL and no
// escaping. Its policy allows its own style and script, by their hashes, and
// forbids that script to turn text into markup.
var page = sync.OnceValue(func() document {
	styleTag, styleHash := inline("style", style)
	scriptTag, scriptHash := inline("script", commonScript+tableScript+contentionScript+releaseScript+liveScript)
	return document{
		html: []byte(strings.NewReplacer("<style></style>", styleTag, "<script></script>", scriptTag).Replace(markup)),
		policy: "default-src 'none'; style-src " + styleHash + "; script-src " + scriptHash + "; connect-src 'self'; " +
			"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
	}
})

func inline(tag, text string) (element, hash string) {
	text = strings.ReplaceAll(text, "\r\n", "\n") // as a browser does before it hashes; Git on Windows adds them
	sum := sha256.Sum256([]byte(text))
	return "<" + tag + ">" + text + "</" + tag + ">", "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
