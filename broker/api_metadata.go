package broker

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/cluster"
	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/catalog"
)

func (h *handlers) metadataAPI() wire.API { return wire.Handle(0, 13, h.metadata) }

// autoCreateTime bounds what one request waits for the topics that it creates.
// The client asks again for any that are left.
const autoCreateTime = 3 * time.Second

func (h *handlers) metadata(ctx context.Context, r *wire.Request, req *kmsg.MetadataRequest) (wire.Reply, error) {
	snapshot, view := h.store.Catalog(), h.view(r)
	resp := kmsg.NewPtrMetadataResponse()
	resp.ClusterID = new(snapshot.ClusterID.String())

	if asksForAllTopics(req) {
		for _, t := range snapshot.All() {
			if h.may(r, auth.Describe, auth.Topic(t.Name)) {
				resp.Topics = append(resp.Topics, h.describeTopic(view, t))
			}
		}
	} else {
		resp.Topics, view = h.describeAsked(ctx, r, req)
	}
	resp.ControllerID = view.Controller()
	for _, m := range view.Brokers() {
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: m.Node, Host: m.Host, Port: m.Port, Rack: rackOf(m)})
	}

	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = h.operations(r, auth.Cluster)
	}
	for i, t := range resp.Topics {
		if req.IncludeTopicAuthorizedOperations && t.Topic != nil && t.ErrorCode != kerr.TopicAuthorizationFailed.Code {
			resp.Topics[i].AuthorizedOperations = h.operations(r, auth.Topic(*t.Topic))
		}
	}
	return wire.Reply{Body: resp}, nil
}

// asksForAllTopics allows for version 0, which has no null and asks with an empty list.
func asksForAllTopics(req *kmsg.MetadataRequest) bool {
	return req.Topics == nil || req.Version == 0 && len(req.Topics) == 0
}

// describeAsked describes each topic of req once, however often it is named. It
// returns the view that it went by, which is from after any were created.
func (h *handlers) describeAsked(ctx context.Context, r *wire.Request, req *kmsg.MetadataRequest) (topics []kmsg.MetadataResponseTopic, view cluster.View) {
	ctx, cancel := context.WithTimeout(ctx, autoCreateTime)
	defer cancel()
	create := h.settings.AutoCreateTopics && (req.Version < 4 || req.AllowAutoTopicCreation)

	var found []topicRef
	for asked := range distinct(req.Topics, func(t kmsg.MetadataRequestTopic) topicKey { return keyOf(t.Topic, t.TopicID) }) {
		key := keyOf(asked.Topic, asked.TopicID)
		topic := h.keyedTopicFor(r, auth.Describe, key)
		if errors.Is(topic.err, catalog.ErrUnknownTopic) {
			if err := catalog.CheckName(key.name); err != nil {
				topic.err = err
			} else if create && !reserved(key.name) {
				topic = h.autoCreate(ctx, r, key.name)
			}
		}
		failed := kmsg.NewMetadataResponseTopic()
		failed.Topic, failed.TopicID, failed.ErrorCode = asked.Topic, asked.TopicID, h.code(r, topic.err)
		topics, found = append(topics, failed), append(found, topic)
	}
	view = h.view(r)
	for i, topic := range found {
		if topic.err == nil {
			topics[i] = h.describeTopic(view, topic.Topic)
		}
	}
	return topics, view
}

func (h *handlers) autoCreate(ctx context.Context, r *wire.Request, name string) topicRef {
	if err := h.authorizeEither(r, auth.Create, name); err != nil {
		return topicRef{err: err}
	}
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

// describeTopic lists every live replica as in sync: any can take over a journaled
// partition with no loss.
func (h *handlers) describeTopic(view cluster.View, t *catalog.Topic) kmsg.MetadataResponseTopic {
	topic := kmsg.NewMetadataResponseTopic()
	topic.Topic, topic.TopicID, topic.IsInternal = &t.Name, t.ID, reserved(t.Name)
	topic.Partitions = make([]kmsg.MetadataResponseTopicPartition, t.Partitions)
	for i := range t.Partitions {
		p, leader := &topic.Partitions[i], h.cluster.Leader(view, t.ID, i)
		p.Default()
		p.Partition, p.Leader, p.LeaderEpoch, p.Replicas = i, leader.Node, leader.Epoch, h.cluster.Replicas(view, t, i, leader)
		if leader == cluster.NoLeader {
			p.ErrorCode = kerr.LeaderNotAvailable.Code
		}
		for _, node := range p.Replicas {
			if m := view.Member(node); m == nil || m.Phase == cluster.Joining || leader == cluster.NoLeader && len(p.Replicas) == 1 {
				p.OfflineReplicas = append(p.OfflineReplicas, node)
			} else {
				p.ISR = append(p.ISR, node)
			}
		}
	}
	return topic
}

func rackOf(m *cluster.Member) *string {
	if m.Rack == "" {
		return nil
	}
	return &m.Rack
}
