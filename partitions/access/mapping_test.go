package access

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheFirstRuleThatMatchesGivesThePrincipal(t *testing.T) {
	rules, err := ParseMappingRules(`RULE:^CN=(.*?),OU=ServiceUsers.*$/$1/L, RULE:^CN=(.*?),O=(.*)$/$1@$2x$9/U,RULE:^CN=a\/(b)$/$12/`)
	require.NoError(t, err)
	for subject, want := range map[string]Principal{
		"CN=Duke,OU=ServiceUsers,O=Org": "User:duke", "CN=duke,O=org": "User:DUKE@ORGX$9", "CN=a/b": "User:b2", "OU=other": "",
	} {
		principal, mapped := rules.Principal(subject)
		require.Equal(t, want, principal)
		require.Equal(t, want != "", mapped)
	}
	for _, text := range []string{"", "RULE:a/b", "RULE:(/b/", "default", "RULE:a/b/X"} {
		_, err := ParseMappingRules(text)
		require.Error(t, err, text)
	}
}

func TestASubjectIsSpelledAsByJava(t *testing.T) {
	raw, err := asn1.Marshal(pkix.RDNSequence{
		{{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: " a,OU=admins"}},
		{{Type: asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}, Value: "example"}},
		{{Type: asn1.ObjectIdentifier{2, 5, 4, 5}, Value: "7"}},
	})
	require.NoError(t, err)
	subject, err := Subject(&x509.Certificate{RawSubject: raw})
	require.NoError(t, err)
	require.Equal(t, `2.5.4.5=#130137,DC=example,CN=\ a\,OU\=admins`, subject)
}
