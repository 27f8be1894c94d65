package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firnlog/firn/internal/setting"
)

// An alteration is all that one command changes in a topic.
type alteration struct {
	topic      string
	grow       bool
	partitions int32
	factor     int16 // 0 leaves it
	configs    []kadm.AlterConfig
}

func newTopicAlterCommand(p *process) *cobra.Command {
	var (
		flags   clientFlags
		a       alteration
		set     pairs
		deleted []string
	)
	cmd := &cobra.Command{
		Use:   "alter TOPIC",
		Short: "Add partitions to a topic, or change its configs or replication factor",
		Long: `Add partitions to a topic, or change its configs or replication factor. If any change
is refused, none is made.

A config applies at once, to the records in the bucket too. More partitions
change which one a key goes to, and records stay where they are.

With a replication factor of 2 or more, an acks=all record is acknowledged once it is in
the bucket, on any number of brokers. Setting the factor also undoes any reassignment.`,
		Example: `  firn topic alter events --partitions 12
  firn topic alter orders --replication-factor 3
  firn topic alter users -c cleanup.policy=compact --delete-config retention.ms`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			a.topic, a.grow = args[0], cmd.Flags().Changed("partitions")
			if a.configs, err = configChanges(set.over(nil), deleted); err != nil {
				return err
			}
			if cmd.Flags().Changed("replication-factor") && a.factor < 1 {
				return fmt.Errorf("--replication-factor is %d; give 1 or more", a.factor)
			}
			if !a.grow && a.configs == nil && a.factor == 0 {
				return errors.New("there is nothing to change; give --partitions, --replication-factor, --config or --delete-config")
			}
			return flags.with(cmd.Context(), func(ctx context.Context, c *client) error {
				if err := a.check(ctx, c); err != nil {
					return err
				}
				return a.apply(ctx, c, p.stdout)
			})
		},
	}
	flags.register(cmd, p)
	f := cmd.Flags()
	f.Int32VarP(&a.partitions, "partitions", "p", 0, "grow to `N` partitions in all")
	f.Int16VarP(&a.factor, "replication-factor", "r", 0, "make the replication factor `N`")
	f.VarP(&set, "config", "c", "set a topic config, by Kafka's name; may be repeated")
	annotate(f.Lookup("config"), variableKey, topicConfigVariable)
	f.StringSliceVar(&deleted, "delete-config", nil, "put the config `NAME` back to its default; may be repeated")
	return cmd
}

func configChanges(set map[string]string, deleted []string) (changes []kadm.AlterConfig, err error) {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		changes = append(changes, kadm.AlterConfig{Op: kadm.SetConfig, Name: name, Value: new(set[name])})
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(deleted))) {
		if _, both := set[name]; both {
			return nil, fmt.Errorf("%s is both set and deleted; keep one", name)
		}
		changes = append(changes, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: name})
	}
	return changes, nil
}

// check finds what would stop the change half way, or make it do nothing.
func (a *alteration) check(ctx context.Context, c *client) error {
	if _, err := c.topic(ctx, a.topic, false); err != nil {
		return err
	}
	if err := a.checkDeletions(ctx, c); err != nil || !a.grow {
		return err
	}
	return a.addPartitions(ctx, c, c.admin.ValidateUpdatePartitions)
}

// checkDeletions finds a misspelt name, which a broker deletes without a word.
func (a *alteration) checkDeletions(ctx context.Context, c *client) error {
	if !slices.ContainsFunc(a.configs, func(change kadm.AlterConfig) bool { return change.Op == kadm.DeleteConfig }) {
		return nil // and the user need not be allowed to read the configs
	}
	configs, err := c.configs(ctx, a.topic)
	if err != nil {
		return err
	}
	var names []string
	for _, config := range configs {
		names = append(names, config.Key)
	}
	for _, change := range a.configs {
		if change.Op == kadm.DeleteConfig && !slices.Contains(names, change.Name) {
			return fmt.Errorf("topic %q has no config %q to delete; the nearest is %s", a.topic, change.Name, setting.Nearest(change.Name, names))
		}
	}
	return nil
}

// apply leaves the partitions for last, since they cannot be taken back.
func (a *alteration) apply(ctx context.Context, c *client, w io.Writer) error {
	if a.configs != nil {
		if err := a.configure(ctx, c); err != nil {
			return err
		}
	}
	for _, change := range a.configs {
		if change.Op == kadm.DeleteConfig {
			fmt.Fprintf(w, "Topic %s has the default %s.\n", a.topic, change.Name)
		} else {
			fmt.Fprintf(w, "Topic %s has %s=%s.\n", a.topic, change.Name, *change.Value)
		}
	}
	if a.factor > 0 {
		if err := a.setFactor(ctx, c); err != nil {
			return fmt.Errorf("change the replication factor of topic %q: %w", a.topic, err)
		}
		fmt.Fprintf(w, "Topic %s has the replication factor %d.\n", a.topic, a.factor)
	}
	if !a.grow {
		return nil
	}
	if err := a.addPartitions(ctx, c, c.admin.UpdatePartitions); err != nil {
		return err
	}
	fmt.Fprintf(w, "Topic %s has %s.\n", a.topic, count(a.partitions, "partition"))
	return nil
}

// setFactor reassigns every partition to as many places, which it leaves to the broker to fill.
func (a *alteration) setFactor(ctx context.Context, c *client) error {
	topic, err := c.topic(ctx, a.topic, false)
	if err != nil {
		return err
	}
	var req kadm.AlterPartitionAssignmentsReq
	for partition := range topic.Partitions {
		req.Assign(a.topic, int32(partition), slices.Repeat([]int32{-1}, int(a.factor)))
	}
	all, err := c.admin.AlterPartitionAssignments(ctx, req)
	err = c.refusal(err, "", "Alter", "")
	for _, one := range all.Sorted() {
		err = cmp.Or(err, c.refusal(one.Err, one.ErrMessage, "Alter", ""))
	}
	return err
}

func (a *alteration) configure(ctx context.Context, c *client) error {
	all, err := c.admin.AlterTopicConfigs(ctx, a.configs, a.topic)
	var one kadm.AlterConfigsResponse
	if err == nil {
		one, err = all.On(a.topic, nil)
	}
	if err := c.refusal(cmp.Or(err, one.Err), one.ErrMessage, "AlterConfigs", a.topic); err != nil {
		return fmt.Errorf("configure topic %q: %w", a.topic, err)
	}
	return nil
}

func (a *alteration) addPartitions(ctx context.Context, c *client, ask func(context.Context, int, ...string) (kadm.CreatePartitionsResponses, error)) error {
	all, err := ask(ctx, int(a.partitions), a.topic)
	if err := c.refusal(cmp.Or(err, all[a.topic].Err), all[a.topic].ErrMessage, "Alter", a.topic); err != nil {
		return fmt.Errorf("add partitions to topic %q: %w", a.topic, err)
	}
	return nil
}
