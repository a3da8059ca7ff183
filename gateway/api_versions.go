package gateway

// ApiVersions, versions 0 to 5.
//
// Unlike Kafka, the levels of features are fixed.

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

var features = []struct {
	name  string
	level int16
}{
	{"eligible.leader.replicas.version", 1},
	{"group.version", 1},
	// Troupe's metadata has a format of its own, but consoles take this for the release: 4.4-IV2.
	{"metadata.version", 33},
	{"transaction.version", transaction.Version},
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
		for _, feature := range features {
			response.SupportedFeatures = append(response.SupportedFeatures,
				kmsg.ApiVersionsResponseSupportedFeature{Name: feature.name, MinVersion: feature.level, MaxVersion: feature.level})
			response.FinalizedFeatures = append(response.FinalizedFeatures,
				kmsg.ApiVersionsResponseFinalizedFeature{Name: feature.name, MinVersionLevel: feature.level, MaxVersionLevel: feature.level})
		}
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
