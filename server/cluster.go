package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/quota"
)

var errNoCluster = problemf(http.StatusNotFound, "this service is no cluster: it runs on one node, without --node and --peers").coded("no_cluster")

// clusterStatus gives the schema a name of its own.
type clusterStatus cluster.Status

type memberRequest struct {
	Name string `path:"name" docPattern:"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"`
}

type addMemberRequest struct {
	Name string `path:"name" docPattern:"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$" doc:"1 to 64 letters, digits and . _ - that begin with a letter or digit."`
	Body struct {
		Address string `json:"address" maxLength:"300" doc:"The HOST:PORT at which its peers reach it."`
	}
}

type transferRequest struct {
	To string `query:"to" doc:"The member that is to lead. Without it, any voter but the present leader."`
}

func (s *Server) addCluster() {
	askers := quota.NewTurns(maxViewers, "too many requests are waiting for the cluster's status")
	changers := quota.NewTurns(1, "too many requests are waiting to change the cluster")
	clusterRoute(s, askers, huma.Operation{
		OperationID: "get-cluster", Method: http.MethodGet, Path: "/v1/cluster",
		Summary: "Show the members of the cluster, as this node knows them", Description: "It needs no majority. A service that is no cluster answers 404.",
	}, func(context.Context, *cluster.Node, *struct{}) error { return nil })

	clusterRoute(s, changers, huma.Operation{
		OperationID: "add-member", Method: http.MethodPut, Path: "/v1/cluster/members/{name}",
		Summary: "Add a member, or give one that is down another address", Description: "Start it afterwards, on an empty folder. It votes once it has caught up.",
	}, func(ctx context.Context, node *cluster.Node, in *addMemberRequest) error {
		return node.Add(ctx, in.Name, in.Body.Address)
	})

	clusterRoute(s, changers, huma.Operation{
		OperationID: "remove-member", Method: http.MethodDelete, Path: "/v1/cluster/members/{name}",
		Summary: "Remove a member", Description: "A leader hands over first. The member stops once it has learned of its removal.",
	}, func(ctx context.Context, node *cluster.Node, in *memberRequest) error {
		return node.Remove(ctx, in.Name)
	})

	clusterRoute(s, changers, huma.Operation{
		OperationID: "transfer-lead", Method: http.MethodPost, Path: "/v1/cluster/transfer",
		Summary: "Give the lead to another member", Description: "Inputs wait meanwhile, and none fails.",
	}, func(ctx context.Context, node *cluster.Node, in *transferRequest) error {
		return node.Transfer(ctx, in.To)
	})
}

// clusterRoute adds a route whose answer is the cluster's status after act.
func clusterRoute[In any](s *Server, turns *quota.Turns, op huma.Operation, act func(context.Context, *cluster.Node, *In) error) {
	route(s, operators, turns, op, func(ctx context.Context, _ caller, in *In) (clusterStatus, error) {
		node := s.opts.Node
		if node == nil {
			return clusterStatus{}, errNoCluster
		}
		if err := act(ctx, node, in); err != nil {
			return clusterStatus{}, err
		}
		if op.Method != http.MethodGet {
			// This node may hear of the change after the leader. The change stands even if it never does, as when it has removed itself.
			brief, cancel := context.WithTimeout(ctx, s.timeouts.grace)
			defer cancel()
			_, _ = node.Sync(brief)
		}
		return clusterStatus(node.Status(ctx)), nil
	})
}
