import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfrig.core.errors import UsageError
from tfrig.models.graph import Graph, Node


def node(name, *inputs, state=()):
    return Node(name, inputs, [name], state=state)


def types(nodes):
    return "".join(one.type for one in nodes)


def test_order_is_that_of_declaration_with_producers_hoisted():
    nodes = [node("c", "b", "a"), node("d", "x"), node("a", "x"), node("b", "x")]
    assert types(Graph(nodes, ["x"], ["c", "d"]).nodes) == "bacd"


def test_a_deep_graph_declared_backwards():
    nodes = [node(str(k), str(k - 1)) for k in range(20_000, 0, -1)]
    assert [one.type for one in Graph(nodes, ["0"], []).nodes] == [str(k) for k in range(1, 20_001)]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [([node("a", "b"), node("b", "a")], "depends on itself"), ([node("a"), node("a")], "Two operations")],
)
def test_impossible_graphs_are_refused(nodes, cause):
    with pytest.raises(UsageError, match=cause):
        Graph(nodes, [], [])


def test_the_models_own_ends_come_first_and_in_its_order():
    graph = Graph(
        [node("a", "y"), node("b", "x"), node("c", "b"), node("d", "a", "c")], ["x", "y"], ["d", "c", "b"]
    )
    cut = graph.slice(3)
    assert (cut.inputs, cut.outputs) == (["x", "y"], ["c", "b", "a"])


def test_weights_handles_and_state_come_along():
    nodes = [
        node("w", "k"),
        node("h"),
        node("s", "h", "x", state="v"),
        node("a", "x"),
        node("r", "w", "a", state="v"),
    ]
    graph = Graph(nodes, ["x"], ["r"], weights={"w"}, opaque={"h"})
    cut = graph.cut([4])
    assert (types(cut.nodes), cut.inputs, cut.outputs) == ("whsr", ["x", "a"], ["r"])
    with pytest.raises(UsageError, match="next cut is at N = 3"):
        graph.slice(2, skip=1)


@given(st.data())
def test_two_halves_fit_together(data):
    names, nodes = ["x", "y"], []
    for k in range(data.draw(st.integers(2, 12))):
        inputs = data.draw(st.lists(st.sampled_from([*names, "constant"]), min_size=1, max_size=3))
        outputs = [f"t{k}.{port}" for port in range(data.draw(st.integers(1, 2)))]
        nodes.append(Node(str(k), inputs, outputs))
        names += outputs
    graph = Graph(data.draw(st.permutations(nodes)), ["x", "y"], names[-1:])
    split = data.draw(st.integers(1, len(nodes) - 1))
    head, tail = graph.slice(split), graph.slice(len(nodes), split)
    assert head.nodes + tail.nodes == graph.nodes
    assert set(head.inputs) <= {"x", "y"}
    assert set(tail.inputs) <= {"x", "y", *head.outputs}
    assert names[-1] in head.outputs + tail.outputs
    for cut in (head, tail):
        known = {"constant", *cut.inputs}
        for one in cut.nodes:
            assert known >= set(one.inputs)
            known |= set(one.outputs)
        assert known - {"constant"} == {*cut.outputs, *(n for one in cut.nodes for n in one.inputs)} - {
            "constant"
        }
