package gateway

import "github.com/twmb/franz-go/pkg/kmsg"

// accessReply notes only codes. The requests and replies of SASL and of users hold secrets.
func (d *digest) accessReply(response kmsg.Response) {
	switch response := response.(type) {
	case *kmsg.SASLHandshakeResponse:
		d.fail(response.ErrorCode)
	case *kmsg.SASLAuthenticateResponse:
		d.fail(response.ErrorCode)
	case *kmsg.DescribeACLsResponse:
		d.fail(response.ErrorCode)
	case *kmsg.CreateACLsResponse:
		for _, result := range response.Results {
			d.fail(result.ErrorCode)
		}
	case *kmsg.DeleteACLsResponse:
		for _, result := range response.Results {
			d.fail(result.ErrorCode)
		}
	case *kmsg.DescribeUserSCRAMCredentialsResponse:
		d.fail(response.ErrorCode)
		for _, result := range response.Results {
			d.fail(result.ErrorCode)
		}
	case *kmsg.AlterUserSCRAMCredentialsResponse:
		for _, result := range response.Results {
			d.fail(result.ErrorCode)
		}
	case *kmsg.DescribeClientQuotasResponse:
		d.fail(response.ErrorCode)
	case *kmsg.AlterClientQuotasResponse:
		for _, entry := range response.Entries {
			d.fail(entry.ErrorCode)
		}
	}
}
