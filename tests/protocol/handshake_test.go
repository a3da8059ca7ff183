package protocol

import (
	"maps"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

func versionsRequest(version int16) *kmsg.ApiVersionsRequest {
	request := at(version, kmsg.NewPtrApiVersionsRequest())
	request.ClientSoftwareName, request.ClientSoftwareVersion = "test", "1.0-rc.1"
	return request
}

func TestApiVersionsListsKafkasRangesAndProduceFromZero(t *testing.T) {
	want := maps.Clone(served)
	want[kmsg.Produce] = [2]int16{0, 13}
	eachVersion(t, kmsg.ApiVersions, func(t *testing.T, version int16) {
		response := ask[*kmsg.ApiVersionsResponse](trio.dial(t, 1), versionsRequest(version))
		requireCode(t, nil, response.ErrorCode)
		got := map[kmsg.Key][2]int16{}
		for _, api := range response.ApiKeys {
			got[kmsg.Key(api.ApiKey)] = [2]int16{api.MinVersion, api.MaxVersion}
		}
		require.Equal(t, want, got)
	})
}

func TestTooNewApiVersionsIsAnsweredInVersionZero(t *testing.T) {
	c, request := trio.dial(t, 1), versionsRequest(99)
	c.send(request)
	request.Version = 0
	response := receive[*kmsg.ApiVersionsResponse](c)
	requireCode(t, kerr.UnsupportedVersion, response.ErrorCode)
	require.Equal(t, []kmsg.ApiVersionsResponseApiKey{{ApiKey: 18, MaxVersion: 5}}, response.ApiKeys)
	requireCode(t, nil, ask[*kmsg.ApiVersionsResponse](c, versionsRequest(3)).ErrorCode)
}

func TestApiVersionsChecksWhomTheClientExpects(t *testing.T) {
	c := trio.dial(t, 2)
	id := ask[*kmsg.MetadataResponse](c, metadataRequest()).ClusterID
	for name, test := range map[string]struct {
		cluster *string
		node    int32
		want    *kerr.Error
	}{
		"this broker":     {id, 2, nil},
		"another broker":  {id, 3, kerr.RebootstrapRequired},
		"another cluster": {new("other"), 2, kerr.RebootstrapRequired},
		"only a cluster":  {id, -1, kerr.InvalidRequest},
		"only a broker":   {nil, 2, kerr.InvalidRequest},
	} {
		request := versionsRequest(5)
		request.ClusterID, request.NodeID = test.cluster, test.node
		requireCode(t, test.want, ask[*kmsg.ApiVersionsResponse](c, request).ErrorCode, name)
	}
	request := versionsRequest(3)
	request.ClientSoftwareName = "two words"
	requireCode(t, kerr.InvalidRequest, ask[*kmsg.ApiVersionsResponse](c, request).ErrorCode)
}

func TestVersionsOutsideTheRangesCloseTheConnectionAndAreLogged(t *testing.T) {
	refuse := func(key kmsg.Key, version int16) {
		c := trio.dial(t, 1)
		c.send(at(version, key.Request()))
		c.requireClosed()
		require.Contains(t, trio.log.about(c),
			clientID+`\" sent `+key.Name()+" (key "+strconv.Itoa(int(key))+") version "+strconv.Itoa(int(version)))
	}
	for key, versions := range served {
		if key != kmsg.ApiVersions {
			refuse(key, versions[0]-1)
			refuse(key, versions[1]+1)
		}
	}
	refuse(kmsg.Produce, 0)
	refuse(kmsg.ShareFetch, 1)
}

func TestFindCoordinatorFindsNoneForShareGroups(t *testing.T) {
	request := newest(&kmsg.FindCoordinatorRequest{CoordinatorType: 2, CoordinatorKeys: []string{"a"}})
	found := ask[*kmsg.FindCoordinatorResponse](trio.dial(t, 1), request).Coordinators[0]
	requireCode(t, kerr.CoordinatorNotAvailable, found.ErrorCode)
	require.EqualValues(t, -1, found.NodeID)
}

func address(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

func TestDescribeClusterNamesTheBrokersAndAController(t *testing.T) {
	id := *ask[*kmsg.MetadataResponse](trio.dial(t, 1), metadataRequest()).ClusterID
	require.NotEmpty(t, id)
	eachVersion(t, kmsg.DescribeCluster, func(t *testing.T, version int16) {
		c, request := trio.dial(t, 3), at(version, kmsg.NewPtrDescribeClusterRequest())
		request.IncludeClusterAuthorizedOperations = true
		response := ask[*kmsg.DescribeClusterResponse](c, request)
		requireCode(t, nil, response.ErrorCode)
		require.Equal(t, id, response.ClusterID)
		require.Contains(t, []int32{1, 2, 3}, response.ControllerID)
		require.EqualValues(t, 8096, response.ClusterAuthorizedOperations)
		require.Len(t, response.Brokers, 3)
		for _, broker := range response.Brokers {
			require.Equal(t, trio.Addrs()[broker.NodeID-1], address(broker.Host, broker.Port))
		}
		if version >= 1 {
			request.EndpointType = 2
			requireCode(t, kerr.MismatchedEndpointType, ask[*kmsg.DescribeClusterResponse](c, request).ErrorCode)
			request.EndpointType = 9
			requireCode(t, kerr.UnsupportedEndpointType, ask[*kmsg.DescribeClusterResponse](c, request).ErrorCode)
		}
	})
}

// Sarama takes its versions from the release that it is configured for, whatever a broker offers.
func TestEachAPIServesTheVersionOfEveryReleaseSince2_1(t *testing.T) {
	offered := ask[*kmsg.ApiVersionsResponse](trio.dial(t, 1), versionsRequest(3)).ApiKeys
	for _, name := range strings.Fields("2.1 2.2 2.3 2.4 2.5 2.6 2.7 2.8 3.0 3.3 3.6 3.9 4.0") {
		release := kversion.FromString(name)
		require.NotNil(t, release, name)
		for _, api := range offered {
			// Only brokers wrote markers in version 0, and Kafka 4 has dropped it too.
			if version, has := release.LookupMaxKeyVersion(api.ApiKey); has && kmsg.Key(api.ApiKey) != kmsg.WriteTxnMarkers {
				require.True(t, api.MinVersion <= version && version <= api.MaxVersion, "Kafka %s sends %s version %d", name, kmsg.NameForKey(api.ApiKey), version)
			}
		}
	}
}
