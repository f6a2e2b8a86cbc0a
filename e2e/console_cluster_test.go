package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestConsoleTellsTheTruthAboutACluster(t *testing.T) {
	names, folders, nodes := []string{"a", "b", "c"}, map[string]journal{}, map[string]*service{}
	var peers []string
	for _, name := range names {
		folders[name], peers = newJournal(t), append(peers, fmt.Sprintf("%s=127.0.0.1:%d", name, freePort(t)))
	}
	launch := func(name string) {
		nodes[name] = folders[name].serve("--node", name, "--peers", strings.Join(peers, ","), "--drain", "0s")
	}
	for _, name := range names {
		launch(name)
	}
	await(t, "the cluster to form", func() error {
		_, err := request(http.MethodGet, nodes["c"].url+"/readyz", nil)
		return err
	})
	list(nodes["c"], "ACME")

	b := openBrowser(t, nodes["c"].url)
	b.expectFailedRequests(outageNoise)
	b.sees("#cluster-summary", "This is the node c", "leads", "election")
	b.sees("#members", "leader", "follower")
	b.sees("#verdict", "safe")
	b.sees("#copies", "2 of the cluster's 3 voters", "all run on this host")
	b.seesNone("#copies", "only a backup")

	nodes["a"].kill()
	b.sees("#verdict", "needs attention", "a is down, and one more failure would stop the service")
	b.sees("#members", "down: ")
	b.buy("1", "5")
	b.seesOrders(1)
	b.seesNo("#outage:not(:empty)")

	nodes["b"].kill()
	b.sees("#outage", "Trading has stopped", "majority")
	b.sees("#verdict", "may not be safe", "c cannot reach a majority", "a and b are down")
	b.reload()
	b.sees("#outage", "majority")
	b.sees("#cluster-summary", "no leader")

	launch("a")
	launch("b")
	b.sees("#verdict", "Your history is safe")
	b.seesNo("#outage:not(:empty)")
	b.seesNo("#fork-note")
	b.seesOrders(1)
}
