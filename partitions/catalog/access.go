package catalog

import (
	"slices"

	"github.com/troupe/troupe/partitions/access"
)

// AccessChange is what a change does to users, ACLs and quotas. Each list is applied in order.
type AccessChange struct {
	// Users and Quotas replace their namesakes whole. One that is empty is deleted.
	Users  []access.User    `cbor:"1,keyasint,omitempty"`
	ACLs   []access.ACLEdit `cbor:"2,keyasint,omitempty"`
	Quotas []access.Quota   `cbor:"3,keyasint,omitempty"`
	// DecoyKey counts only while the cluster has none.
	DecoyKey access.DecoyKey `cbor:"4,keyasint,omitzero"`
}

// ChangeAccess edits users, ACLs and quotas, at a cost that does not grow with their number.
func (d *Draft) ChangeAccess(change AccessChange) {
	if d.accessChange == nil {
		d.accessChange = new(AccessChange)
	}
	all := d.accessChange
	if d.Users.DecoyKey == (access.DecoyKey{}) {
		d.Users.DecoyKey, all.DecoyKey = change.DecoyKey, change.DecoyKey
	}
	d.Users, all.Users = d.Users.With(change.Users...), append(all.Users, change.Users...)
	d.ACLs, all.ACLs = d.ACLs.With(change.ACLs...), append(all.ACLs, change.ACLs...)
	d.Quotas, all.Quotas = d.Quotas.With(change.Quotas...), append(all.Quotas, change.Quotas...)
}

// accessSnapshot returns nil for a cluster that has never had any of them.
func (c *Catalog) accessSnapshot() *AccessChange {
	if c.Users == (access.Users{}) && c.ACLs.Len() == 0 && c.Quotas.Len() == 0 {
		return nil
	}
	change := &AccessChange{Users: slices.Collect(c.Users.All()), Quotas: slices.Collect(c.Quotas.All()), DecoyKey: c.Users.DecoyKey}
	for acl := range c.ACLs.All() {
		change.ACLs = append(change.ACLs, access.ACLEdit{ACL: acl})
	}
	return change
}
