# Three brokers with TLS, SCRAM and ACLs, for Kubernetes 1.32 or later, in any namespace.
# They need an image and two Secrets; docs/installing.md has the steps.

# Names each pod, and all of them together, from the moment that it has an address. Brokers must
# find each other before any can be ready. Clients bootstrap from here too: a broker that is out of
# sync is not ready, and yet it serves, and without a quorum none is ready while most partitions work.
apiVersion: v1
kind: Service
metadata:
  name: troupe
  labels: {app.kubernetes.io/name: troupe}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: troupe}
  ports:
    - {name: kafka, port: 9092, targetPort: kafka}
    - {name: bus, port: 4292, targetPort: bus}
    - {name: https, port: 9680, targetPort: https}
---
# Ready means in sync, so a drain takes the next broker only once the last has caught up.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: troupe
  labels: {app.kubernetes.io/name: troupe}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: troupe}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: troupe
  labels: {app.kubernetes.io/name: troupe}
spec:
  replicas: 3
  # A pod's number is its broker's id, and ids start at 1.
  ordinals: {start: 1}
  serviceName: troupe
  # The first pod cannot be ready without the others. An update still takes one pod at a time.
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate}
  selector:
    matchLabels: {app.kubernetes.io/name: troupe}
  template:
    metadata:
      labels: {app.kubernetes.io/name: troupe}
    spec:
      # SIGTERM hands over the leaderships within 5 s, and then syncs the logs, which takes as long as the disk does.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      # A Service's variables start with its name, and could be taken for flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {app.kubernetes.io/name: troupe}
      containers:
        - name: troupe
          image: registry.example.com/troupe:VERSION
          env:
            - name: ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: DOMAIN
              value: troupe.$(NAMESPACE).svc
          # The first three found the cluster. A later pod adds itself to their list, so scaling restarts nobody.
          command:
            - sh
            - -c
            - |
              peers=1=troupe-1.$(DOMAIN):4292,2=troupe-2.$(DOMAIN):4292,3=troupe-3.$(DOMAIN):4292
              [ $(ID) -le 3 ] || peers=$peers,$(ID)=troupe-$(ID).$(DOMAIN):4292
              exec troupe "$@" --peers="$peers"
            - sh
          args:
            - serve
            - --id=$(ID)
            - --data-dir=/var/lib/troupe/data
            - --listen=SASL_SSL://0.0.0.0:9092
            - --advertise=SASL_SSL://troupe-$(ID).$(DOMAIN):9092
            - --bus=0.0.0.0:4292
            - --http=0.0.0.0:9680
            - --http-name=troupe-$(ID).$(DOMAIN),$(DOMAIN)
            - --tls-cert=/etc/troupe/tls/tls.crt
            - --tls-key=/etc/troupe/tls/tls.key
            - --tls-ca=/etc/troupe/tls/ca.crt
            - --secret-file=/etc/troupe/secrets/secret
            - --observer-secret-file=/etc/troupe/secrets/observer-secret
            - --first-user=admin
            - --first-password-file=/etc/troupe/secrets/admin-password
            - --set=authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            - --set=super.users=User:admin
            - --log-format=json
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: bus, containerPort: 4292}
            - {name: https, containerPort: 9680}
          # This gates a rolling update. /readyz would let it stop a broker whose peer has not caught up.
          readinessProbe:
            httpGet: {path: /syncz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
          # This holds without a quorum, and while logs are recovered, neither of which a restart would help.
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # There is no limit on memory, since it would count the page cache, which serves the reads.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A mount with a subPath would not follow a renewed certificate.
          volumeMounts:
            - {name: data, mountPath: /var/lib/troupe}
            - {name: tls, mountPath: /etc/troupe/tls, readOnly: true}
            - {name: secrets, mountPath: /etc/troupe/secrets, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: troupe-tls, defaultMode: 0440}
        - name: secrets
          secret: {secretName: troupe-secrets, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
