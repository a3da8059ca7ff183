package access

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// This is the exchange in RFC 7677.
func TestAProofIsVerifiedAsInTheRFC(t *testing.T) {
	decode := func(text string) []byte {
		data, err := base64.StdEncoding.DecodeString(text)
		require.NoError(t, err)
		return data
	}
	const nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	const transcript = "n=user,r=rOprNGfwEbeRWgbNEkqO,r=" + nonce + ",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096,c=biws,r=" + nonce
	draft := Credential{Mechanism: ScramSHA256, Iterations: 4096, Salt: decode("W22ZaJ0SNY7soEsUEjb6gQ==")}
	salted, err := draft.salted("pencil")
	require.NoError(t, err)
	credential, err := NewCredential(draft.Mechanism, draft.Iterations, draft.Salt, salted)
	require.NoError(t, err)

	proof := decode("dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=")
	signature, proved := credential.Verify(transcript, proof)
	require.True(t, proved)
	require.Equal(t, decode("6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="), signature)
	for _, wrong := range [][]byte{nil, proof[1:], make([]byte, len(proof))} {
		_, proved = credential.Verify(transcript, wrong)
		require.False(t, proved)
	}
	require.True(t, credential.Accepts("pencil"))
	require.False(t, credential.Accepts("pen"))
	require.Equal(t, "{user [SCRAM-SHA-256 with 4096 iterations]}", fmt.Sprint(User{"user", []Credential{credential}}))
}

func TestADecoyLooksRealAndIsTheSameEachTime(t *testing.T) {
	credentials, err := DeriveCredentials("secret")
	require.NoError(t, err)
	users := Users{DecoyKey: NewDecoyKey()}.With(User{"alice", credentials})
	saltOf := func(users Users, name string) string {
		decoy, genuine := users.CredentialOrDecoy(name, ScramSHA512)
		require.False(t, genuine || decoy.Accepts("secret"))
		require.Equal(t, credentials[1].Iterations, decoy.Iterations)
		require.Regexp(t, fmt.Sprintf("^[A-Z2-7]{%d}$", len(credentials[1].Salt)), string(decoy.Salt))
		return string(decoy.Salt)
	}
	first := saltOf(users, "bob")
	require.Equal(t, first, saltOf(users.With(User{"zoe", credentials}), "bob"))
	require.NotEqual(t, first, saltOf(users, "carol"))
	users.DecoyKey = NewDecoyKey()
	require.NotEqual(t, first, saltOf(users, "bob"))
}

func TestDecoysTakeTheLooksOfEveryUser(t *testing.T) {
	users := Users{}.With(
		User{"alice", []Credential{{Mechanism: ScramSHA256, Iterations: 4096, Salt: []byte("OURS234")}}},
		User{"zoe", []Credential{{Mechanism: ScramSHA256, Iterations: 8192, Salt: []byte("kafkas019")}}},
	)
	lengths := map[int]bool{}
	for i := range 32 {
		weak, _ := users.CredentialOrDecoy(fmt.Sprint("ghost", i), ScramSHA256)
		strong, _ := users.CredentialOrDecoy(fmt.Sprint("ghost", i), ScramSHA512)
		require.Regexp(t, "^([A-Z2-7]{7} 4096|[a-z0-9]{9} 8192)$", fmt.Sprintf("%s %d", weak.Salt, weak.Iterations))
		require.Equal(t, weak.Iterations, strong.Iterations)
		lengths[len(weak.Salt)] = true
	}
	require.Len(t, lengths, 2)
}
