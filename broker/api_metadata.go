package broker

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/catalog"
)

func (h *handlers) metadataAPI() wire.API { return wire.Handle(0, 13, h.metadata) }

// autoCreateTime bounds what one request waits for the topics that it creates.
// The client asks again for any that are left.
const autoCreateTime = 3 * time.Second

// Without ACLs, a client may do all that can be done to a topic or a cluster.
const (
	commonOperations = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
	topicOperations   = commonOperations | 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationDelete
	clusterOperations = commonOperations | 1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationIdempotentWrite
)

func (h *handlers) metadata(ctx context.Context, r *wire.Request, req *kmsg.MetadataRequest) (wire.Reply, error) {
	snapshot := h.store.Catalog()
	self := kmsg.MetadataResponseBroker{NodeID: h.settings.NodeID, Host: h.self.host, Port: h.self.port}
	if h.settings.Rack != "" {
		self.Rack = &h.settings.Rack
	}
	resp := kmsg.NewPtrMetadataResponse()
	resp.Brokers, resp.ControllerID = []kmsg.MetadataResponseBroker{self}, h.settings.NodeID
	resp.ClusterID = new(snapshot.ClusterID.String())

	// Version 0 has no null, and asks for all topics with an empty list.
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		for _, t := range snapshot.All() {
			resp.Topics = append(resp.Topics, h.describeTopic(t))
		}
	} else {
		resp.Topics = h.describeAsked(ctx, r, req)
	}

	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = clusterOperations
	}
	for i := range resp.Topics {
		if req.IncludeTopicAuthorizedOperations {
			resp.Topics[i].AuthorizedOperations = topicOperations
		}
	}
	return wire.Reply{Body: resp}, nil
}

// describeAsked describes each topic of req once, however often it is named.
func (h *handlers) describeAsked(ctx context.Context, r *wire.Request, req *kmsg.MetadataRequest) (topics []kmsg.MetadataResponseTopic) {
	ctx, cancel := context.WithTimeout(ctx, autoCreateTime)
	defer cancel()
	create := h.settings.AutoCreateTopics && (req.Version < 4 || req.AllowAutoTopicCreation)

	for asked := range distinct(req.Topics, func(t kmsg.MetadataRequestTopic) topicKey { return keyOf(t.Topic, t.TopicID) }) {
		key := keyOf(asked.Topic, asked.TopicID)
		topic := h.topicByKey(key)
		if errors.Is(topic.err, catalog.ErrUnknownTopic) {
			if err := catalog.CheckName(key.name); err != nil {
				topic.err = err
			} else if create && !reserved(key.name) {
				topic = h.autoCreate(ctx, key.name)
			}
		}
		if topic.err == nil {
			topics = append(topics, h.describeTopic(topic.Topic))
			continue
		}
		failed := kmsg.NewMetadataResponseTopic()
		failed.Topic, failed.TopicID, failed.ErrorCode = asked.Topic, asked.TopicID, h.code(r, topic.err)
		topics = append(topics, failed)
	}
	return topics
}

func (h *handlers) autoCreate(ctx context.Context, name string) topicRef {
	spec := topicSpec{name: name, partitions: h.settings.NumPartitions, replicationFactor: h.settings.DefaultReplicationFactor}
	if ctx.Err() != nil {
		return topicRef{err: kerr.LeaderNotAvailable}
	}
	if err := h.checkTopic(spec); err != nil && !errors.Is(err, catalog.ErrExists) {
		return topicRef{err: err}
	}
	// Losing a race with another client is as good as winning it.
	if _, err := h.createTopic(ctx, spec); err != nil && !errors.Is(err, catalog.ErrExists) {
		h.warn("cannot create a topic that a client asked for", "topic", name, "error", err)
		return topicRef{err: kerr.LeaderNotAvailable}
	}
	return h.topicByName(name)
}

func (h *handlers) describeTopic(t *catalog.Topic) kmsg.MetadataResponseTopic {
	self := []int32{h.settings.NodeID}
	topic := kmsg.NewMetadataResponseTopic()
	topic.Topic, topic.TopicID, topic.IsInternal = &t.Name, t.ID, reserved(t.Name)
	topic.Partitions = make([]kmsg.MetadataResponseTopicPartition, t.Partitions)
	for i := range t.Partitions {
		p := &topic.Partitions[i]
		p.Default()
		p.Partition, p.Replicas = i, self
		if l, err := h.store.Log(t.ID, i); err == nil {
			p.Leader, p.LeaderEpoch, p.ISR = h.settings.NodeID, l.Epoch(), self
		} else {
			p.Leader, p.ErrorCode, p.OfflineReplicas = -1, kerr.LeaderNotAvailable.Code, self
		}
	}
	return topic
}
