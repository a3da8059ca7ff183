package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
)

// maxPropertiesBytes leaves room for a bundle of authorities written inline.
const maxPropertiesBytes = 4 << 20

var (
	// librdkafka has no escapes, and Java has none of these keys.
	librdkafkaLogin = regexp.MustCompile(`(?m)^[ \t]*sasl\.(username|password)[ \t]*=.*`)
	listenerPrefix  = regexp.MustCompile(`^\w+://`)
	// settingName tells a key from a stray line, which may be part of a secret.
	settingName = regexp.MustCompile(`^[a-z]+(\.[a-z][a-z0-9]*)+$|^(acks|debug|retries)$`)
)

// clientProperties is a Kafka client's configuration file, in Java's spellings or librdkafka's.
// The zero value is an empty one. No message repeats a value unless its key never holds a secret.
type clientProperties struct {
	path   string
	values map[string]string
	// unread are the keys that nothing has asked for yet, in the file's order.
	unread []string
}

func readClientProperties(path string) (*clientProperties, error) {
	p := &clientProperties{path: path, values: map[string]string{}}
	if path == "" {
		return p, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %q (%w); give --command-config a Kafka client.properties", path, rootCause(err))
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(asUTF8(file), maxPropertiesBytes+1))
	switch {
	case err != nil:
		return nil, p.errorf("cannot read it (%w)", rootCause(err))
	case len(content) > maxPropertiesBytes || slices.Contains(content, 0):
		return nil, p.errorf("it is not a client.properties in UTF-8")
	}
	// The parser wants an LF to end every line, the last and a continued one too.
	text := lineEnds.Replace(string(content)) + "\n\n"
	text = librdkafkaLogin.ReplaceAllStringFunc(text, func(line string) string { return strings.ReplaceAll(line, `\`, `\\`) })
	loaded, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(text))
	if err != nil {
		return nil, p.errorf(`it is not in Java's properties format; check that every line starts with a key, and that a backslash of its own is written \\`)
	}
	p.values, p.unread = loaded.Map(), slices.Clone(loaded.Keys())
	if len(p.unread) > 0 && !slices.ContainsFunc(p.unread, settingName.MatchString) {
		return nil, p.errorf("it holds no setting; write lines such as security.protocol=SASL_SSL")
	}
	return p, nil
}

func (p *clientProperties) errorf(format string, args ...any) error {
	return fmt.Errorf("--command-config %q: %w", p.path, fmt.Errorf(format, args...))
}

// setting is a key that has a value. The zero value stands for one that has none.
type setting struct{ key, value string }

// get returns the setting that goes by any of several keys.
func (p *clientProperties) get(keys ...string) (found setting, err error) {
	p.unread = slices.DeleteFunc(p.unread, func(key string) bool { return slices.Contains(keys, key) })
	for _, key := range keys {
		switch value := strings.TrimSpace(p.values[key]); {
		case value == "":
		case found.key != "" && found.value != value:
			return found, p.errorf("%s and %s say different things; keep one", found.key, key)
		case strings.ContainsRune(value, utf8.RuneError):
			return found, p.errorf("%s is not in UTF-8; save the file as that", key)
		case p.values["config.providers"] != "" && strings.Contains(value, "${"):
			return found, p.errorf("%s refers to a config provider, which only Java can run; write the value itself", key)
		default:
			found = setting{key, value}
		}
	}
	return found, nil
}

// parseSetting is get, for a setting that is no secret. It returns the zero value if there is none.
func parseSetting[T any](p *clientProperties, parse parser[T], keys ...string) (value T, err error) {
	found, err := p.get(keys...)
	if err != nil || found.key == "" {
		return value, err
	}
	switch value, err = parse(found.value); {
	case err != nil && strings.ContainsAny(found.value, `"'#;`):
		return value, p.errorf("%s is not valid; quotes, and a comment on the same line, are part of a value, so leave them out", found.key)
	case err != nil:
		return value, p.errorf("%s is not valid; %w", found.key, err)
	}
	return value, nil
}

// servers returns nil if the file names none.
func (p *clientProperties) servers() ([]string, error) {
	return parseSetting(p, func(list string) ([]string, error) {
		return commaSeparated(func(server string) (string, error) {
			address, err := remoteAddress(listenerPrefix.ReplaceAllString(strings.TrimSpace(server), ""))
			if err != nil {
				return "", errors.New("write HOST:PORT, or several with commas between")
			}
			return address, nil
		})(strings.TrimRight(list, ", "))
	}, "bootstrap.servers", "metadata.broker.list")
}

type securityProtocol struct{ tls, sasl bool }

func (p *clientProperties) protocol() (securityProtocol, error) {
	return parseSetting(p, oneOf(map[string]securityProtocol{
		"plaintext": {}, "ssl": {tls: true}, "sasl_plaintext": {sasl: true}, "sasl_ssl": {tls: true, sasl: true},
	}), "security.protocol")
}

// anyHost reports whether the check of host names is off: by an empty value in Java, and by "none" in librdkafka.
func (p *clientProperties) anyHost() (bool, error) {
	const key = "ssl.endpoint.identification.algorithm"
	off, err := parseSetting(p, oneOf(map[string]bool{"https": false, "none": true}), key)
	value, given := p.values[key]
	return off || given && strings.TrimSpace(value) == "", err
}

func (p *clientProperties) login() (l login, err error) {
	jaas, err := p.get("sasl.jaas.config")
	if err != nil {
		return l, err
	}
	if jaas.key != "" {
		if l, err = parseJAAS(jaas.value); err != nil {
			return l, p.errorf("sasl.jaas.config %w", err)
		}
	}
	for key, into := range map[string]*string{"sasl.username": &l.user, "sasl.password": &l.password} {
		switch found, err := p.get(key); {
		case err != nil:
			return l, err
		case found.key != "" && *into != "" && *into != found.value:
			return l, p.errorf("sasl.jaas.config and librdkafka's sasl.username and sasl.password say different things; keep one")
		case found.key != "":
			*into = found.value
		}
	}
	named, err := parseSetting(p, mechanismNamed, "sasl.mechanism", "sasl.mechanisms")
	if named != "" {
		l.mechanism = named
	}
	return l, err
}

// ignored is a warning of all that was never asked for, if there is any, by a client that connects so.
func (p *clientProperties) ignored(s *security) []string {
	names := slices.DeleteFunc(slices.Clone(p.unread), func(key string) bool { return !settingName.MatchString(key) })
	if strays := len(p.unread) - len(names); strays > 0 {
		names = append(names, counted(strays, "line")+" with no setting's name")
	}
	if len(names) == 0 {
		return nil
	}
	warning := fmt.Sprintf("--command-config %q: ignoring %s", p.path, strings.Join(names, ", "))
	anyUnder := func(prefix string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix) })
	}
	if s.user == "" && anyUnder("sasl.") {
		warning += "; SASL is off, since security.protocol is not SASL_SSL or SASL_PLAINTEXT"
	}
	if !s.tls && anyUnder("ssl.") {
		warning += "; TLS is off, since security.protocol is not SSL or SASL_SSL, or --tls is false"
	}
	return []string{warning}
}
