package access

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// MappingRules turn a certificate's subject into a principal: ssl.principal.mapping.rules.
// The first that matches the whole subject decides.
type MappingRules []mappingRule

type mappingRule struct {
	// whole is nil for DEFAULT, which takes any subject as it is.
	whole, pattern *regexp.Regexp
	// replacement is a template for regexp.Expand.
	replacement string
	letterCase  string
}

var (
	nextRule = regexp.MustCompile(`^(?:DEFAULT|(RULE):((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))?\s*(?:,\s*|$)`)
	// special is what has a meaning in a replacement of Java's, or would have in Go's.
	special = regexp.MustCompile(`\\.|\$\{\w+\}|\$\d*`)
)

// ParseMappingRules reads a list of DEFAULT and RULE:PATTERN/REPLACEMENT/, which may end in L or U.
func ParseMappingRules(text string) (rules MappingRules, err error) {
	for rest := strings.TrimSpace(text); rest != ""; {
		parts := nextRule.FindStringSubmatch(rest)
		if parts == nil {
			return nil, fmt.Errorf("%s is neither DEFAULT nor RULE:PATTERN/REPLACEMENT/", quote(rest))
		}
		switch rest = rest[len(parts[0]):]; {
		case parts[1] != "":
			rule := mappingRule{letterCase: parts[4]}
			if rule.pattern, err = regexp.Compile(parts[2]); err == nil {
				rule.whole, err = regexp.Compile(`^(?:` + parts[2] + `)$`)
			}
			if err != nil {
				return nil, err
			}
			rule.replacement = template(parts[3], rule.pattern.NumSubexp())
			rules = append(rules, rule)
		case strings.HasPrefix(parts[0], "DEFAULT"):
			rules = append(rules, mappingRule{})
		}
	}
	if len(rules) == 0 {
		return nil, errors.New("there is no rule")
	}
	return rules, nil
}

// template translates a replacement of Java's. There $12 is group 1 and a 2 unless there are
// twelve groups, and Kafka takes a reference to no group for plain text.
func template(replacement string, groups int) string {
	return special.ReplaceAllStringFunc(replacement, func(token string) string {
		if strings.HasPrefix(token, "${") {
			return token
		}
		for end := len(token); token[0] == '$' && end > 1; end-- {
			if group, err := strconv.Atoi(token[1:end]); err == nil && group <= groups {
				return fmt.Sprintf("${%d}%s", group, token[end:])
			}
		}
		return strings.ReplaceAll(strings.TrimPrefix(token, `\`), "$", "$$")
	})
}

// Principal reports false if no rule matches the subject.
func (rules MappingRules) Principal(subject string) (Principal, bool) {
	for _, rule := range rules {
		if rule.whole == nil {
			return UserPrincipal(subject), true
		}
		if !rule.whole.MatchString(subject) {
			continue
		}
		name := rule.pattern.ReplaceAllString(subject, rule.replacement)
		switch rule.letterCase {
		case "L":
			name = strings.ToLower(name)
		case "U":
			name = strings.ToUpper(name)
		}
		return UserPrincipal(name), true
	}
	return "", false
}
