package config

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/magiconair/properties"
)

const (
	// maxPropertiesBytes is a hundred times a real server.properties, so only the
	// wrong file reaches it.
	maxPropertiesBytes = 1 << 20

	// maxTypoEdits is how near a known name must be for a key to look like a typo,
	// rather than one of the many Kafka settings that do not apply.
	maxTypoEdits = 2
)

// ReadProperties reads a Kafka server.properties. It returns the settings that
// Troupe knows, for NewBroker to check, and a warning for each other key. No
// warning repeats a value, since that may be a password. A key that may be meant
// to keep clients out is an error, and not a warning.
func ReadProperties(path string) (values map[string]string, warnings []string, err error) {
	loaded, err := loadProperties(path)
	if err != nil {
		return nil, nil, err
	}
	values = map[string]string{}
	for _, key := range loaded.Keys() {
		value, _ := loaded.Get(key)
		switch _, known := brokerSetting(key); {
		case known:
			values[key] = strings.TrimSpace(value)
		case restrictsClients(key, strings.TrimSpace(value)):
			return nil, nil, fmt.Errorf("the settings file %q: %w; to pass over it could let in clients that it is meant to keep out, "+
				"so correct it or take it out", path, unknownBrokerSetting(key))
		default:
			warnings = append(warnings, notApplicable(key))
		}
	}
	return values, warnings, nil
}

func loadProperties(path string) (*properties.Properties, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the settings file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxPropertiesBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the settings file: %w", err)
	case len(text) > maxPropertiesBytes:
		return nil, fmt.Errorf("the settings file %q is over %d bytes; check that it is a server.properties",
			path, maxPropertiesBytes)
	case bytes.IndexByte(text, 0) >= 0:
		return nil, fmt.Errorf("the settings file %q holds NUL bytes, as UTF-16 does; save it as UTF-8", path)
	}
	// Unlike Java's, this parser ends a continued line at the LF of a CRLF, and
	// refuses a last line that has neither a value nor a line end.
	text = append(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), '\n')
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes(text)
	if err != nil {
		return nil, fmt.Errorf("the settings file %q is not in Java's properties format: %w", path, err)
	}
	return loaded, nil
}

func notApplicable(key string) string {
	if advice := replacement(key); advice != "" {
		return fmt.Sprintf("%s is ignored; %s.", quote(key), advice)
	}
	if nearest := brokerTable.nearest(key, maxTypoEdits); nearest != "" {
		return fmt.Sprintf("%s is ignored; did you mean %s?", quote(key), nearest)
	}
	return quote(key) + " is ignored; Troupe has no such setting."
}
