package access

import (
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
)

// keywords are the attributes that RFC 2253 names.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET is decoded as a SET because of its name.
type attributeSET []attribute

// Subject spells a certificate's subject as Java does, so that ACLs and mapping rules which were
// written for Kafka hold. Go's own spelling reorders the attributes, and names other ones.
func Subject(certificate *x509.Certificate) (string, error) {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(certificate.RawSubject, &sets); err != nil {
		return "", fmt.Errorf("the certificate's subject cannot be read: %w", err)
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		attributes := make([]string, len(set))
		for i, each := range set {
			attributes[i] = each.String()
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ","), nil
}

func (a attribute) String() string {
	var text string
	_, notText := asn1.Unmarshal(a.Value.FullBytes, &text)
	switch keyword, named := keywords[a.Type.String()]; {
	case !named:
		return fmt.Sprintf("%v=#%x", a.Type, a.Value.FullBytes)
	case notText != nil:
		return fmt.Sprintf("%s=#%x", keyword, a.Value.FullBytes)
	default:
		return keyword + "=" + escape(text)
	}
}

// escape keeps a value from passing for further attributes.
func escape(value string) string {
	const blanks = " \r"
	first, end := len(value)-len(strings.TrimLeft(value, blanks)), len(strings.TrimRight(value, blanks))
	var escaped strings.Builder
	for at, r := range value {
		switch {
		case r == 0:
			escaped.WriteString(`\00`)
			continue
		case at < first, at >= end, strings.ContainsRune(`,=+<>#;"\`, r):
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}
