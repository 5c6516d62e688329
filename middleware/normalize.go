package middleware

import (
	"errors"
	"net/http"
	"strings"
)

// FoldCase puts key's id in lower case, so that ids which [strings.EqualFold]
// finds equal share a lock. It leaves accents and Unicode normal forms alone.
func FoldCase(key KeyFunc) KeyFunc {
	return normalize("FoldCase", key, func(id string) (string, error) {
		// Through the capitals, since some have two small forms: σ and ς.
		return strings.ToLower(strings.ToUpper(id)), nil
	})
}

// Int requires key's id to be a decimal integer, of any size, and gives its
// shortest spelling: "007" and "+7" become "7".
func Int(key KeyFunc) KeyFunc {
	return normalize("Int", key, func(id string) (string, error) {
		digits, negative := strings.CutPrefix(id, "-")
		if !negative {
			digits = strings.TrimPrefix(digits, "+")
		}
		if digits == "" || strings.Trim(digits, "0123456789") != "" {
			return "", errors.New("the id is not a decimal integer")
		}
		switch digits = strings.TrimLeft(digits, "0"); {
		case digits == "":
			return "0", nil
		case negative:
			return "-" + digits, nil
		default:
			return digits, nil
		}
	})
}

// UUID requires key's id to be a UUID, and gives its usual spelling: lower
// case, in groups of 8-4-4-4-12. It accepts capitals, hyphens anywhere or
// nowhere, braces around it, and "urn:uuid:" before it.
func UUID(key KeyFunc) KeyFunc {
	return normalize("UUID", key, func(id string) (string, error) {
		id = strings.TrimPrefix(strings.ToLower(id), "urn:uuid:")
		if strings.HasPrefix(id, "{") && strings.HasSuffix(id, "}") {
			id = id[1 : len(id)-1]
		}
		id = strings.ReplaceAll(id, "-", "")
		if len(id) != 32 || strings.Trim(id, "0123456789abcdef") != "" {
			return "", errors.New("the id is not a UUID")
		}
		return id[:8] + "-" + id[8:12] + "-" + id[12:16] + "-" + id[16:20] + "-" + id[20:], nil
	})
}

func normalize(name string, key KeyFunc, canonical func(string) (string, error)) KeyFunc {
	if key == nil {
		panic("weblock/middleware: " + name + " needs a key function")
	}
	return func(r *http.Request) (string, error) {
		id, err := key(r)
		if err != nil {
			return "", err
		}
		return canonical(id)
	}
}
