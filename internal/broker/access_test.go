package broker

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/secrets"
)

func TestOffLoopbackAPortNeedsASecretAndIsWarnedOfWithoutTLS(t *testing.T) {
	const local, everywhere = "127.0.0.1:1", "0.0.0.0:2"
	secret, certificate := secrets.Files{Own: "secret"}, certificates.Files{Certificate: "broker.pem"}
	for _, c := range []struct {
		options          ProcessOptions
		refusal, warning string
	}{
		{options: ProcessOptions{Bus: local}},
		{options: ProcessOptions{Bus: "[::1]:1", HTTP: "localhost:2"}},
		{options: ProcessOptions{Bus: local, HTTP: local, Secrets: secret}},
		{options: ProcessOptions{Bus: everywhere, HTTP: everywhere, Secrets: secret, TLS: certificate}},
		{options: ProcessOptions{Bus: ":1"}, refusal: "reach --bus :1, and would need no secret; give --secret-file, or --insecure"},
		{options: ProcessOptions{Bus: local, HTTP: "203.0.113.1:2"}, refusal: "reach --http 203.0.113.1:2,"},
		{options: ProcessOptions{Bus: "[::]:1", HTTP: everywhere, TLS: certificate}, refusal: "reach --bus [::]:1 and --http 0.0.0.0:2,"},
		{options: ProcessOptions{Bus: everywhere, Insecure: true}, warning: "whoever can connect"},
		{options: ProcessOptions{Bus: local, HTTP: everywhere, Secrets: secret}, warning: `in clear, as does all else; give --tls-cert" on="--http 0.0.0.0:2"`},
		{options: ProcessOptions{Bus: local, Secrets: secret, Insecure: true}, warning: "--insecure is ignored"},
	} {
		var log strings.Builder
		if err := c.options.checkExposure(slog.New(slog.NewTextHandler(&log, nil))); c.refusal == "" {
			require.NoError(t, err, c.options)
		} else {
			require.ErrorContains(t, err, c.refusal)
		}
		require.Contains(t, log.String(), c.warning)
		require.Equal(t, c.warning == "", log.Len() == 0, log.String())
	}
}
