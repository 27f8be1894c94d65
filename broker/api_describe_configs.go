package broker

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/setting"
	"github.com/firnlog/firn/internal/topicconfig"
)

func (h *handlers) describeConfigsAPI() wire.API { return wire.Handle(0, 4, h.describeConfigs) }

func (h *handlers) describeConfigs(_ context.Context, r *wire.Request, req *kmsg.DescribeConfigsRequest) (wire.Reply, error) {
	// A console asks about every topic at once, however many there are.
	if err := checkResources(len(req.Resources) - len(h.store.Catalog().All())); err != nil {
		return wire.Reply{}, err
	}
	resp := kmsg.NewPtrDescribeConfigsResponse()
	for _, resource := range req.Resources {
		result := kmsg.DescribeConfigsResponseResource{ResourceType: resource.ResourceType, ResourceName: resource.ResourceName}
		entries, err := h.configsOf(r, resource.ResourceType, resource.ResourceName)
		result.ErrorCode, result.ErrorMessage = h.explain(r, err)
		for _, e := range entries {
			if len(resource.ConfigNames) == 0 || slices.Contains(resource.ConfigNames, e.Name) {
				result.Configs = append(result.Configs, describeConfig(req, resource.ResourceType, e))
			}
		}
		resp.Resources = append(resp.Resources, result)
	}
	return wire.Reply{Body: resp}, nil
}

func (h *handlers) configsOf(r *wire.Request, kind kmsg.ConfigResourceType, name string) ([]topicconfig.Entry, error) {
	if err := h.authorizeConfigs(r, auth.DescribeConfigs, configResource{kind, name}); err != nil {
		return nil, err
	}
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		if err := catalog.CheckName(name); err != nil {
			return nil, err
		}
		topic := h.topicByName(name)
		if topic.err != nil {
			return nil, topic.err
		}
		return h.settings.TopicDefaults.Describe(topic.Configs), nil
	case kmsg.ConfigResourceTypeBroker:
		switch name {
		case "": // the defaults of all brokers that were set at run time
			return nil, nil
		case strconv.Itoa(int(h.settings.NodeID)):
			return h.settings.Describe(), nil
		}
		return nil, refuse(kerr.InvalidRequest, "this is broker %d, not %q", h.settings.NodeID, name)
	}
	return nil, refuse(kerr.InvalidRequest, "only topics and brokers have configs, not resources of type %d", kind)
}

func describeConfig(req *kmsg.DescribeConfigsRequest, kind kmsg.ConfigResourceType, e topicconfig.Entry) kmsg.DescribeConfigsResponseResourceConfig {
	c := kmsg.DescribeConfigsResponseResourceConfig{
		Name:        e.Name,
		Value:       valueOf(e),
		ReadOnly:    kind == kmsg.ConfigResourceTypeBroker,
		IsDefault:   e.Source == topicconfig.SourceDefault,
		IsSensitive: e.Type == setting.TypePassword,
		Source:      kmsg.ConfigSource(e.Source),
		ConfigType:  kmsg.ConfigType(e.Type),
	}
	if req.IncludeDocumentation {
		c.Documentation = &e.Doc
	}
	if req.IncludeSynonyms {
		for _, s := range e.Synonyms {
			c.ConfigSynonyms = append(c.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: s.Name, Value: &s.Value, Source: kmsg.ConfigSource(s.Source),
			})
		}
	}
	return c
}

func valueOf(e topicconfig.Entry) *string {
	if e.Null {
		return nil
	}
	return new(e.Value)
}
