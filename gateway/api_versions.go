package gateway

// ApiVersions, versions 0 to 5.
//
// Unlike Kafka, the only feature is transaction.version, and its level is fixed.

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/catalog"
)

func startAPIVersions(c *connection, r *request) (task, error) {
	if r.api.serves(r.version) {
		return immediate((*connection).apiVersions)(c, r)
	}
	// A newer client learns in version 0, which all can read, what to ask again in.
	c.traceRequest(r, nil)
	response := kmsg.NewPtrApiVersionsResponse()
	response.ErrorCode = kerr.UnsupportedVersion.Code
	response.ApiKeys = []kmsg.ApiVersionsResponseApiKey{r.api.advertised()}
	return answered{response}, nil
}

var softwareLabel = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (c *connection) apiVersions(message *kmsg.ApiVersionsRequest) kmsg.Response {
	g := c.gateway
	response := message.ResponseKind().(*kmsg.ApiVersionsResponse)
	// From version 5 a client may say whom it expects to reach (KIP-1242).
	expected := catalog.BrokerID(message.NodeID)
	switch {
	case message.Version >= 3 && (!softwareLabel.MatchString(message.ClientSoftwareName) || !softwareLabel.MatchString(message.ClientSoftwareVersion)),
		message.Version >= 5 && (message.ClusterID == nil) != (expected == catalog.NoBroker):
		response.ErrorCode = kerr.InvalidRequest.Code
	case message.ClusterID != nil && (*message.ClusterID != g.options.Catalog.Current().Cluster.ID || expected != g.options.Broker):
		response.ErrorCode = kerr.RebootstrapRequired.Code
	default:
		const feature, level = "transaction.version", transaction.Version
		response.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: feature, MinVersion: level, MaxVersion: level}}
		response.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: feature, MinVersionLevel: level, MaxVersionLevel: level}}
		response.FinalizedFeaturesEpoch = 1
		for _, served := range g.apis {
			response.ApiKeys = append(response.ApiKeys, served.advertised())
		}
	}
	return response
}

func (a *api) advertised() kmsg.ApiVersionsResponseApiKey {
	versions := kmsg.ApiVersionsResponseApiKey{ApiKey: int16(a.key), MinVersion: a.oldest, MaxVersion: a.newest}
	if a.key == kmsg.Produce {
		// Or librdkafka before 2.11.1 stops compressing. Kafka does the same.
		versions.MinVersion = 0
	}
	return versions
}
