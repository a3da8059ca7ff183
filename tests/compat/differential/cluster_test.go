package differential_test

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var clusterScripts = []script{
	{api: kmsg.ApiVersions, name: "requests", play: apiVersionsRequests},
	{api: kmsg.DescribeCluster, name: "requests", play: describeClusterRequests},
	{api: kmsg.FindCoordinator, name: "requests", play: findCoordinatorRequests},
}

func apiVersionsRequests(s *session) {
	hello := func(name, version string, clusterID *string, node int32) *kmsg.ApiVersionsRequest {
		return &kmsg.ApiVersionsRequest{ClientSoftwareName: name, ClientSoftwareVersion: version, ClusterID: clusterID, NodeID: node}
	}
	s.ask("a greeting", hello("referee", "1.0", nil, -1))
	for _, name := range []string{"", "two words", "-dash", "dot."} {
		s.ask("a bad name", hello(name, "1.0", nil, -1))
		s.ask("a bad version", hello("referee", name, nil, -1))
	}
	for _, clusterID := range []*string{nil, &s.broker.clusterID, new("another")} {
		for _, node := range []int32{-1, brokerID, 2} {
			s.ask("an expectation", hello("referee", "1.0", clusterID, node))
		}
	}
	s.askAt(s.broker.versions[kmsg.ApiVersions].MaxVersion+1, "a version that is too new", hello("referee", "1.0", nil, -1))
	s.askAt(s.broker.versions[kmsg.Metadata].MaxVersion+1, "a version that is too new", metadata(left))
	s.askAt(s.broker.versions[kmsg.Fetch].MinVersion-1, "a version that is too old", s.fetch(0, of(left, 0)))
}

func describeClusterRequests(s *session) {
	for endpoint := range int8(4) {
		for _, all := range []bool{false, true} {
			s.ask(fmt.Sprint("endpoint type ", endpoint),
				&kmsg.DescribeClusterRequest{EndpointType: endpoint, IncludeClusterAuthorizedOperations: all, IncludeFencedBrokers: all})
		}
	}
}

const groupKey, transactionKey, shareKey = 0, 1, 2

func findCoordinator(kind int8, keys ...string) *kmsg.FindCoordinatorRequest {
	request := &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKeys: keys}
	if len(keys) > 0 {
		request.CoordinatorKey = keys[0]
	}
	return request
}

func findCoordinatorRequests(s *session) {
	for _, kind := range []int8{groupKey, transactionKey} {
		s.ask("keys", findCoordinator(kind, "a", "b"))
		s.ask("an empty key", findCoordinator(kind, ""))
		s.ask("a key named twice", findCoordinator(kind, "a", "a"))
		s.ask("no keys", findCoordinator(kind))
	}
	// A well-formed key would make Kafka create a topic, which other cases would see.
	s.ask("a share group's key that is malformed", findCoordinator(shareKey, "a"))
	s.ask("an unknown type", findCoordinator(3, "a", "b"))
}
