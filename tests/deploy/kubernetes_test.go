package deploy_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

const namespace = "streams"

type manifest struct {
	service *core.Service
	budget  *policy.PodDisruptionBudget
	set     *apps.StatefulSet
}

// decodeManifest refuses what the API server's strict validation would: an unknown kind, and an unknown, repeated or mistyped field.
func decodeManifest(t *testing.T) (m manifest) {
	t.Helper()
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(apps.AddToScheme, core.AddToScheme, policy.AddToScheme)
	require.NoError(t, kinds.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for document := range strings.SplitSeq(source(t, "deploy/kubernetes.yaml"), "\n---\n") {
		object, _, err := decoder.Decode([]byte(document), nil, nil)
		require.NoError(t, err)
		switch object := object.(type) {
		case *core.Service:
			m.service = object
		case *policy.PodDisruptionBudget:
			m.budget = object
		case *apps.StatefulSet:
			m.set = object
		}
	}
	return m
}

func TestPodsStartTogetherFindEachOtherUnreadyAndLeaveOneAtATime(t *testing.T) {
	m := decodeManifest(t)
	pod, container := m.set.Spec.Template, m.set.Spec.Template.Spec.Containers[0]
	require.Equal(t, apps.ParallelPodManagement, m.set.Spec.PodManagementPolicy)
	require.Equal(t, m.service.Name, m.set.Spec.ServiceName)
	require.Equal(t, core.ClusterIPNone, m.service.Spec.ClusterIP)
	require.True(t, m.service.Spec.PublishNotReadyAddresses)
	require.Equal(t, "1", m.budget.Spec.MaxUnavailable.String())
	require.Equal(t, "/syncz", container.ReadinessProbe.HTTPGet.Path)
	for _, selector := range []map[string]string{m.set.Spec.Selector.MatchLabels, m.service.Spec.Selector, m.budget.Spec.Selector.MatchLabels} {
		require.Equal(t, pod.Labels, selector)
	}
	for _, port := range m.service.Spec.Ports {
		require.Equal(t, port.Port, portNamed(t, container, port.TargetPort.String()), "a headless service cannot map ports")
	}
	require.True(t, *pod.Spec.SecurityContext.RunAsNonRoot)
	require.Equal(t, parseDockerfile(t).user, fmt.Sprintf("%d:%d", *pod.Spec.SecurityContext.RunAsUser, *pod.Spec.SecurityContext.FSGroup))
}

func TestThreePodsMakeAGuardedClusterAndAFourthJoinsIt(t *testing.T) {
	m, r := decodeManifest(t), newRehearsal(t)
	require.EqualValues(t, 3, *m.set.Spec.Replicas)
	first := m.pod(t, 0)
	r.start(first, m.pod(t, 1), m.pod(t, 2))
	r.reaches(3, first.host+":9092", r.asAdmin()...)
	r.client(first.host+":9092", r.asAdmin(), "acl list", "no ACLs")
	r.start(m.pod(t, 3))
	r.reaches(4, first.host+":9092", r.asAdmin()...)
}

func portNamed(t *testing.T, container core.Container, name string) int32 {
	t.Helper()
	i := slices.IndexFunc(container.Ports, func(port core.ContainerPort) bool { return port.Name == name })
	require.GreaterOrEqual(t, i, 0, "no port is named %s", name)
	return container.Ports[i].ContainerPort
}

var reference = regexp.MustCompile(`\$\((\w+)\)`)

// pod does the work of the StatefulSet's controller and the kubelet, for the pod that comes after so many others.
func (m manifest) pod(t *testing.T, after int32) machine {
	ordinal, spec := m.set.Spec.Ordinals.Start+after, m.set.Spec.Template.Spec
	container := spec.Containers[0]
	pod := machine{host: fmt.Sprintf("%s-%d.%s.%s.svc", m.set.Name, ordinal, m.service.Name, namespace)}

	fields := map[string]string{"metadata.namespace": namespace, "metadata.labels['" + apps.PodIndexLabel + "']": fmt.Sprint(ordinal)}
	values := map[string]string{}
	expand := func(text string) string {
		return reference.ReplaceAllStringFunc(text, func(match string) string {
			name := reference.FindStringSubmatch(match)[1]
			require.NotEmpty(t, values[name], "%s has no value yet", match)
			return values[name]
		})
	}
	for _, variable := range container.Env {
		if values[variable.Name] = expand(variable.Value); variable.ValueFrom != nil {
			values[variable.Name] = fields[variable.ValueFrom.FieldRef.FieldPath]
		}
		pod.variables = append(pod.variables, variable.Name+"="+values[variable.Name])
	}
	for _, word := range slices.Concat(container.Command, container.Args) {
		pod.command = append(pod.command, expand(word))
	}

	mounted := map[string]string{}
	for _, mount := range container.VolumeMounts {
		mounted[mount.Name] = mount.MountPath
	}
	require.Equal(t, "/var/lib/troupe", mounted[m.set.Spec.VolumeClaimTemplates[0].Name])
	for _, volume := range spec.Volumes {
		mounted[volume.Secret.SecretName] = mounted[volume.Name]
	}
	pod.tlsDir, pod.secretsDir = mounted["troupe-tls"], mounted["troupe-secrets"]

	for _, probe := range []*core.HTTPGetAction{container.LivenessProbe.HTTPGet, container.ReadinessProbe.HTTPGet} {
		pod.probes = append(pod.probes,
			fmt.Sprintf("%s://127.0.0.1:%d%s", strings.ToLower(string(probe.Scheme)), portNamed(t, container, probe.Port.String()), probe.Path))
	}
	return pod
}
