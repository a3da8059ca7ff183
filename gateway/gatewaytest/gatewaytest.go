// Package gatewaytest says what each API asks of the ACLs, for the tests that hold Troupe
// to that, and those that hold Kafka to the same.
//
// It is not a supported API; only the root package is.
package gatewaytest

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
)

// Prefix must begin each name of a Scene. The ACLs here are for all that do.
const Prefix = "case"

// Password is that of every user here.
const Password = "correct horse"

// Scene is what requests name: a topic with one partition, a group, and a transactional id.
type Scene struct {
	Topic, Group, TransactionalID string
	TopicID                       [16]byte
}

// Furnish returns the requests that make the group and the transactional id, once the topic is there.
func (s Scene) Furnish() []kmsg.Request { return []kmsg.Request{s.offsetCommit(), s.initProducerID()} }

// Permission is an operation on the scene's resource of a type.
type Permission struct {
	Operation access.Operation
	On        kmsg.ACLResourceType
}

func (p Permission) String() string { return fmt.Sprintf("%v.%v", p.Operation, p.On) }

// ACL allows or denies the permission to a user.
func (p Permission) ACL(user string, verdict kmsg.ACLPermissionType) kmsg.CreateACLsRequestCreation {
	acl := kmsg.CreateACLsRequestCreation{
		ResourceType: p.On, ResourceName: Prefix, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
		Principal: "User:" + user, Host: "*", Operation: p.Operation, PermissionType: verdict,
	}
	if p.On == cluster {
		acl.ResourceName, acl.ResourcePatternType = access.Cluster.Name, kmsg.ACLResourcePatternTypeLiteral
	}
	return acl
}

// Need is met by any one of its permissions.
type Need struct {
	AnyOf []Permission
	// Refusal is nil if the reply only leaves something out.
	Refusal *kerr.Error
}

// Row is a request, and all that its client needs.
type Row struct {
	Key kmsg.Key
	// Since and Before bound its versions, unless they are 0.
	Since, Before int16
	// Needs is empty for an API that is open to every user.
	Needs   []Need
	Request func(Scene) kmsg.Request
	// Shows is set where the refusal has no code. It reports whether the reply holds what was asked for.
	Shows func(Scene, kmsg.Response) bool
}

// Covers reports whether the row is for a version.
func (r Row) Covers(version int16) bool {
	return version >= r.Since && (r.Before == 0 || version < r.Before)
}

// User is named for its ACLs, so two of one name are the same.
type User struct {
	Name string
	ACLs []kmsg.CreateACLsRequestCreation
}

// Nobody has no ACL.
var Nobody = User{Name: "nobody"}

// Lacking returns a user who may do everything but meet the need.
func (n Need) Lacking() User {
	user := User{Name: "all-but-" + join(n.AnyOf)}
	for _, kind := range []kmsg.ACLResourceType{topic, group, cluster, transaction} {
		user.ACLs = append(user.ACLs, Permission{kmsg.ACLOperationAll, kind}.ACL(user.Name, kmsg.ACLPermissionTypeAllow))
	}
	for _, permission := range n.AnyOf {
		user.ACLs = append(user.ACLs, permission.ACL(user.Name, kmsg.ACLPermissionTypeDeny))
	}
	return user
}

// Entitled returns a user for each way to meet the row's needs, who may do nothing else.
func (r Row) Entitled() (users []User) {
	ways := [][]Permission{nil}
	for _, need := range r.Needs {
		var longer [][]Permission
		for _, way := range ways {
			for _, permission := range need.AnyOf {
				longer = append(longer, append(slices.Clone(way), permission))
			}
		}
		ways = longer
	}
	for _, way := range ways {
		user := User{Name: "only-" + join(way)}
		for _, permission := range way {
			user.ACLs = append(user.ACLs, permission.ACL(user.Name, kmsg.ACLPermissionTypeAllow))
		}
		users = append(users, user)
	}
	return users
}

func join(permissions []Permission) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(permissions), "[]"), " ", "+")
}

// Users returns each user that some row has, and Nobody.
func Users() []User {
	users := []User{Nobody}
	for _, row := range Rows {
		for _, need := range row.Needs {
			users = append(users, need.Lacking())
		}
		users = append(users, row.Entitled()...)
	}
	slices.SortFunc(users, func(a, b User) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(users, func(a, b User) bool { return a.Name == b.Name })
}

// Enrol returns the requests that create users, for SCRAM-SHA-256, and their ACLs.
func Enrol(users ...User) (*kmsg.AlterUserSCRAMCredentialsRequest, *kmsg.CreateACLsRequest) {
	credentials, acls, upsertion := new(kmsg.AlterUserSCRAMCredentialsRequest), new(kmsg.CreateACLsRequest), Credential("")
	for _, user := range users {
		upsertion.Name = user.Name
		credentials.Upsertions, acls.Creations = append(credentials.Upsertions, upsertion), append(acls.Creations, user.ACLs...)
	}
	return credentials, acls
}

// Credential gives a user the Password, for SCRAM-SHA-256.
func Credential(user string) kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
	const salt, iterations = "a pinch of sea salt", 4096
	salted, err := pbkdf2.Key(sha256.New, Password, []byte(salt), iterations, sha256.Size)
	if err != nil {
		panic(err)
	}
	return kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		Name: user, Mechanism: int8(access.ScramSHA256), Iterations: iterations, Salt: []byte(salt), SaltedPassword: salted,
	}
}

// Codes returns the name of each error that a response has anywhere, once and in order.
func Codes(response kmsg.Response) []string {
	return slices.Compact(slices.Sorted(slices.Values(codesIn(reflect.ValueOf(response).Elem()))))
}

func codesIn(value reflect.Value) (codes []string) {
	switch value.Kind() {
	case reflect.Slice:
		for _, item := range value.Seq2() {
			codes = append(codes, codesIn(item)...)
		}
	case reflect.Struct:
		for field, inner := range value.Fields() {
			if field.Name == "ErrorCode" && inner.Int() != 0 {
				codes = append(codes, kerr.TypedErrorForCode(int16(inner.Int())).Message)
			}
			codes = append(codes, codesIn(inner)...)
		}
	}
	return codes
}
