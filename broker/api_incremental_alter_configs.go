package broker

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/topicconfig"
)

func (h *handlers) incrementalAlterConfigsAPI() wire.API {
	return wire.Handle(0, 1, h.incrementalAlterConfigs)
}

// alterMillis bounds a request, which has no timeout of its own.
const alterMillis = 20_000

type (
	alteredResource = kmsg.IncrementalAlterConfigsRequestResource
	alteredConfig   = kmsg.IncrementalAlterConfigsRequestResourceConfig
)

func (h *handlers) incrementalAlterConfigs(ctx context.Context, r *wire.Request, req *kmsg.IncrementalAlterConfigsRequest) (wire.Reply, error) {
	if err := checkResources(len(req.Resources)); err != nil {
		return wire.Reply{}, err
	}
	ctx, cancel := withTimeout(ctx, alterMillis)
	defer cancel()

	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	key := func(a alteredResource) string { return a.ResourceType.String() + " " + a.ResourceName }
	for a, repeated := range distinct(req.Resources, key) {
		result := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: a.ResourceType, ResourceName: a.ResourceName}
		err := errRepeatedTopic
		if !repeated {
			err = h.alter(ctx, a, req.ValidateOnly)
		}
		result.ErrorCode, result.ErrorMessage = h.explain(r, err)
		resp.Resources = append(resp.Resources, result)
	}
	return wire.Reply{Body: resp}, nil
}

// alter makes all of a topic's changes, or none.
func (h *handlers) alter(ctx context.Context, a alteredResource, validateOnly bool) error {
	if a.ResourceType != kmsg.ConfigResourceTypeTopic {
		return refuse(kerr.InvalidRequest, "only a topic's configs can be altered; give a broker its settings when it starts")
	}
	topic := h.topicByName(a.ResourceName)
	if topic.err != nil {
		return topic.err
	}
	change := func(configs map[string]string) error {
		for c, repeated := range distinct(a.Configs, func(c alteredConfig) string { return c.Name }) {
			if repeated {
				return refuse(kerr.InvalidRequest, "the request names config %q more than once", c.Name)
			}
			if err := alterConfig(h.settings.TopicDefaults, configs, c); err != nil {
				return err
			}
		}
		return nil
	}

	// A trial spares the bucket a request that is bound to fail.
	trial := make(map[string]string)
	maps.Copy(trial, topic.Configs)
	if err := change(trial); err != nil {
		return err
	}
	if _, err := h.settings.TopicDefaults.Resolve(trial); err != nil || validateOnly {
		return err
	}
	return h.store.ConfigureTopic(ctx, topic.ID, change)
}

func alterConfig(defaults topicconfig.Defaults, configs map[string]string, c alteredConfig) error {
	switch {
	case c.Op == kmsg.IncrementalAlterConfigOpDelete:
		delete(configs, c.Name)
	case c.Value == nil:
		return refuse(kerr.InvalidRequest, "config %q has no value", c.Name)
	case c.Op == kmsg.IncrementalAlterConfigOpSet:
		configs[c.Name] = *c.Value
	case c.Op == kmsg.IncrementalAlterConfigOpAppend, c.Op == kmsg.IncrementalAlterConfigOpSubtract:
		return alterList(defaults, configs, c)
	default:
		return refuse(kerr.InvalidRequest, "config %q has the unknown operation %d", c.Name, c.Op)
	}
	return nil
}

// alterList adds items to a list, or removes them. A list that is not set starts as its default.
func alterList(defaults topicconfig.Defaults, configs map[string]string, c alteredConfig) error {
	entries := defaults.Describe(nil)
	i := slices.IndexFunc(entries, func(e topicconfig.Entry) bool { return e.Name == c.Name })
	if i < 0 || kmsg.ConfigType(entries[i].Type) != kmsg.ConfigTypeList {
		return refuse(kerr.InvalidConfig, "config %q is not a list, so it can only be set or deleted", c.Name)
	}
	current, ok := configs[c.Name]
	if !ok {
		current = entries[i].Value
	}

	items, named := splitList(current), splitList(*c.Value)
	dropped := make(map[string]bool)
	if c.Op == kmsg.IncrementalAlterConfigOpAppend {
		items = append(items, named...)
	} else {
		for _, item := range named {
			dropped[item] = true
		}
	}
	var kept []string
	for item := range distinct(items, func(item string) string { return item }) {
		if !dropped[item] {
			kept = append(kept, item)
		}
	}
	configs[c.Name] = strings.Join(kept, ",")
	return nil
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}
