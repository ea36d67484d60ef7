#include "engine/graph.h"

#include <algorithm>

namespace sim {

WorkRef Event::record(const std::vector<WorkRef>& after) {
  Recipe stamp = recipeOf([time = time](Context&) {
    *time = nanoseconds();
    return Progress::Finished;
  });
  capture = nullptr;
  return work = submit(*context, stamp(), after);
}

void Graph::requireOwn(const Node* node) const { require(owned_.count(node) != 0); }

Node* Graph::add(Node node, const std::vector<Node*>& dependencies) {
  for (Node* dependency : dependencies) requireOwn(dependency);
  node.dependencies = dependencies;
  auto made = std::make_unique<Node>(std::move(node));
  order_.push_back(made.get());
  owned_[order_.back()] = std::move(made);
  return order_.back();
}

void Graph::addEdge(Node* from, Node* to) {
  requireOwn(from);
  requireOwn(to);
  require(from != to && std::count(to->dependencies.begin(), to->dependencies.end(), from) == 0);
  to->dependencies.push_back(from);
}

void Graph::removeEdge(Node* from, Node* to) {
  requireOwn(to);
  auto edge = std::find(to->dependencies.begin(), to->dependencies.end(), from);
  require(edge != to->dependencies.end());
  to->dependencies.erase(edge);
}

Executable::Executable(const Graph& graph) : userObjects_(graph.userObjects) {
  std::map<const Node*, u32> places;
  while (steps_.size() < graph.nodes().size()) {
    size_t placed = steps_.size();
    for (const Node* node : graph.nodes()) {
      auto isPlaced = [&](const Node* other) { return places.count(other) != 0; };
      if (isPlaced(node) || !std::all_of(node->dependencies.begin(), node->dependencies.end(), isPlaced)) continue;
      places[node] = steps_.size();
      Step& step = steps_.emplace_back(Step{*node, {}});
      for (const Node* dependency : node->dependencies) step.after.push_back(places[dependency]);
    }
    require(steps_.size() > placed);  // else there is a cycle
  }
}

WorkRef Executable::launch(Context& context, std::vector<WorkRef> after) {
  after.push_back(lastLaunch_);
  std::vector<WorkRef> works;
  WorkRef start = submit(context, nullptr, after);
  for (const auto& [node, earlier] : steps_) {
    std::vector<WorkRef> blockers{start};
    for (u32 index : earlier) blockers.push_back(works[index]);
    if (node.kind == Node::EventWait) blockers.push_back(node.event->work);
    works.push_back(node.kind == Node::EventRecord
                        ? node.event->record(blockers)
                        : submit(*node.context, node.recipe ? node.recipe() : nullptr, blockers));
  }
  works.push_back(start);
  Recipe holdObjects = recipeOf([objects = userObjects_](Context&) { return Progress::Finished; });
  return lastLaunch_ = submit(context, holdObjects(), works);
}

}  // namespace sim
