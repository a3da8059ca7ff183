package gateway

// DescribeClientQuotas and AlterClientQuotas, versions 0 and 1.
//
// Unlike Kafka, the only quotas are the byte rates of users and client ids. Any other is
// refused, and not stored to no effect.

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/refusal"
)

// The types of entity. No quota here is for an address.
const (
	userEntity     = "user"
	clientIDEntity = "client-id"
	addressEntity  = "ip"
)

var errEntityRepeated = refusal.New(kerr.InvalidRequest, "the request names this entity more than once")

// halfOf returns nil for a type that no entity has.
func halfOf(entity *access.Entity, entityType string) *access.Selector {
	switch entityType {
	case userEntity:
		return &entity.User
	case clientIDEntity:
		return &entity.ClientID
	}
	return nil
}

// selectorOf takes null for the default.
func selectorOf(name *string) access.Selector {
	if name == nil {
		return access.Selector{Scope: access.Each}
	}
	return access.Selector{Scope: access.Named, Name: *name}
}

func startDescribeClientQuotas(c *connection, r *request, message *kmsg.DescribeClientQuotasRequest) task {
	response := message.ResponseKind().(*kmsg.DescribeClientQuotasResponse)
	refused := cmp.Or(c.authorize(access.DescribeConfigs, access.Cluster), checkQuotaFilter(message.Components))
	if response.ErrorCode, response.ErrorMessage = explain(refused); refused != nil {
		return answered{response}
	}
	quotas := c.gateway.options.Catalog.Current().Quotas
	return c.describe(r, quotas.Len()*entryCost, func() kmsg.Response {
		response.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // Null stands for an error.
		for quota := range quotas.All() {
			described := describeQuota(quota)
			excludes := func(component kmsg.DescribeClientQuotasRequestComponent) bool {
				return !chooses(component, quota.Entity)
			}
			if !slices.ContainsFunc(message.Components, excludes) && (!message.Strict || len(described.Entity) == len(message.Components)) {
				response.Entries = append(response.Entries, described)
			}
		}
		return response
	})
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	seen := map[string]bool{}
	for _, component := range components {
		switch kind := component.EntityType; {
		case kind == "" || seen[kind]:
			return refusal.New(kerr.InvalidRequest, "each part of the filter needs a type of entity of its own")
		case kind != userEntity && kind != clientIDEntity && kind != addressEntity:
			return refusal.New(kerr.UnsupportedVersion, "%s is no type of entity", quote(kind))
		case component.MatchType < kmsg.QuotasMatchTypeExact || component.MatchType > kmsg.QuotasMatchTypeAny,
			(component.MatchType == kmsg.QuotasMatchTypeExact) != (component.Match != nil):
			return refusal.New(kerr.InvalidRequest, "a part of the filter must match a name exactly, or else the default or any, with no name")
		}
		seen[component.EntityType] = true
	}
	if seen[addressEntity] && len(seen) > 1 {
		return refusal.New(kerr.InvalidRequest, "a filter for addresses cannot be for users or client ids too")
	}
	return nil
}

func chooses(component kmsg.DescribeClientQuotasRequestComponent, entity access.Entity) bool {
	half := halfOf(&entity, component.EntityType)
	return half != nil && half.Scope != access.Shared && (component.MatchType == kmsg.QuotasMatchTypeAny || *half == selectorOf(component.Match))
}

func describeQuota(quota access.Quota) (described kmsg.DescribeClientQuotasResponseEntry) {
	for _, kind := range [...]string{userEntity, clientIDEntity} {
		switch half := halfOf(&quota.Entity, kind); half.Scope {
		case access.Each:
			described.Entity = append(described.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind})
		case access.Named:
			described.Entity = append(described.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind, Name: &half.Name})
		}
	}
	for flow, rate := range quota.Rates {
		if rate != access.Unlimited {
			described.Values = append(described.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: access.Flow(flow).String(), Value: float64(rate)})
		}
	}
	return described
}

func (c *connection) alterClientQuotas(ctx context.Context, message *kmsg.AlterClientQuotasRequest) kmsg.Response {
	refused := c.authorize(access.AlterConfigs, access.Cluster)
	response := message.ResponseKind().(*kmsg.AlterClientQuotasResponse)
	response.Entries = make([]kmsg.AlterClientQuotasResponseEntry, len(message.Entries))
	var commands []controller.Command
	var results []*kmsg.AlterClientQuotasResponseEntry
	seen := map[access.Entity]bool{}
	for i, wanted := range message.Entries {
		result := &response.Entries[i]
		for _, half := range wanted.Entity {
			result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: half.Type, Name: half.Name})
		}
		entity, entityErr := entityOf(wanted.Entity)
		rates, ratesErr := ratesOf(wanted.Ops)
		err := cmp.Or(refused, entityErr, ratesErr)
		if err == nil && seen[entity] {
			err = errEntityRepeated
		}
		if result.ErrorCode, result.ErrorMessage = explain(err); err == nil {
			seen[entity] = true
			alter := &controller.AlterQuota{Entity: entity, Rates: rates, ValidateOnly: message.ValidateOnly, By: c.client.Principal}
			commands, results = append(commands, controller.Command{AlterQuota: alter}), append(results, result)
		}
	}
	for i, outcome := range c.gateway.command(ctx, commands) {
		results[i].ErrorCode, results[i].ErrorMessage = explain(outcome.Err)
	}
	return response
}

func entityOf(halves []kmsg.AlterClientQuotasRequestEntryEntity) (entity access.Entity, _ error) {
	for _, wanted := range halves {
		half := halfOf(&entity, wanted.Type)
		if half == nil {
			return entity, refusal.New(kerr.InvalidRequest, "Troupe has quotas for %s and %s, and none for %s", userEntity, clientIDEntity, quote(wanted.Type))
		}
		*half = selectorOf(wanted.Name)
	}
	return entity, entity.Validate()
}

func ratesOf(operations []kmsg.AlterClientQuotasRequestEntryOp) (map[access.Flow]access.Rate, error) {
	rates := map[access.Flow]access.Rate{}
	for _, operation := range operations {
		flow, err := access.FlowOf(operation.Key)
		switch _, again := rates[flow]; {
		case err != nil && operation.Remove:
			// It is not there, which is what was asked.
		case err != nil:
			return nil, err
		case again:
			return nil, refusal.New(kerr.InvalidRequest, "the request names %v more than once for this entity", flow)
		case operation.Remove:
			rates[flow] = access.Unlimited
		default:
			if rates[flow] = access.Rate(operation.Value); rates[flow].Validate() != nil {
				return nil, rates[flow].Validate()
			}
		}
	}
	return rates, nil
}
