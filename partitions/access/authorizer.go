package access

import "fmt"

// Authorizer judges by ACLs, as Kafka's StandardAuthorizer does. A nil one allows everything.
type Authorizer struct {
	// SuperUsers may do anything, whatever an ACL denies them.
	SuperUsers map[Principal]bool
	// AllowIfNoACL opens to everyone a resource that no ACL covers.
	AllowIfNoACL bool
}

// Verdict is whether an operation is allowed, and if not, why.
type Verdict struct {
	Allowed bool
	// DeniedBy is zero if it is only that no ACL allows it.
	DeniedBy ACL
}

// Cause explains a denial to an operator. It is not for the client, who may not read ACLs.
func (v Verdict) Cause() string {
	if v.DeniedBy == (ACL{}) {
		return "no ACL allows it"
	}
	return fmt.Sprint("an ACL says: ", v.DeniedBy)
}

// Allows is Judge without the reason.
func (a *Authorizer) Allows(acls ACLs, client Client, operation Operation, resource Resource) bool {
	return a == nil || a.Judge(acls, client, operation, resource).Allowed
}

// Judge lets any denial outweigh every allowance, however narrow that is.
func (a *Authorizer) Judge(acls ACLs, client Client, operation Operation, resource Resource) Verdict {
	if a == nil || a.SuperUsers[client.Principal] {
		return Verdict{Allowed: true}
	}
	var covered, allowed bool
	for pattern := range acls.covering(resource) {
		covered = true
		for _, principal := range [...]Principal{client.Principal, everyone} {
			for acl := range acls.of(pattern, principal) {
				if acl.Principal != principal {
					break
				}
				if acl.coversOperation(operation) && acl.coversHost(client.Host) {
					if acl.Permission == deny {
						return Verdict{DeniedBy: acl}
					}
					allowed = true
				}
			}
		}
	}
	return Verdict{Allowed: allowed || !covered && a.AllowIfNoACL}
}

// AllowsSomeTopic reports whether there could be a topic on which the operation is allowed.
func (a *Authorizer) AllowsSomeTopic(acls ACLs, client Client, operation Operation) bool {
	// No topic has a NUL in its name, so one that does stands for those that no ACL singles out.
	const other = "\x00"
	if a.Allows(acls, client, operation, Topic(other)) {
		return true
	}
	for acl := range acls.All() {
		if acl.Resource != Topic(acl.Name) || acl.Permission != allow || acl.Principal != client.Principal && acl.Principal != everyone {
			continue
		}
		example := acl.Resource
		if acl.PatternType == prefixed {
			example.Name += other
		}
		if a.Allows(acls, client, operation, example) {
			return true
		}
	}
	return false
}
