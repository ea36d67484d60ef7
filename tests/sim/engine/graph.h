// Events, graphs, and the objects that graphs keep alive.
#pragma once

#include <map>

#include "engine/scheduler.h"

namespace sim {

struct Capture;
struct Node;

struct Event {
  Context* context;
  bool isTimed;
  // Its last record: either work, or a place in a capture.
  WorkRef work{};
  std::shared_ptr<Capture> capture{};
  std::vector<Node*> frontier{};
  std::shared_ptr<u64> time = std::make_shared<u64>(0);

  // Makes the event stand for the moment at which `after` have finished.
  WorkRef record(const std::vector<WorkRef>& after);
};

// Runs its destructor, as a callback, when the last reference goes.
class UserObject {
 public:
  explicit UserObject(std::function<void()> destructor) : destructor_(std::move(destructor)) {}
  UserObject(const UserObject&) = delete;
  ~UserObject() { postCallback(destructor_); }

 private:
  std::function<void()> destructor_;
};

using UserObjects = std::vector<std::shared_ptr<UserObject>>;

struct Node {
  enum Kind { Operation, EventRecord, EventWait };

  Kind kind;
  Context* context;
  Recipe recipe;
  std::shared_ptr<Event> event;
  std::vector<Node*> dependencies{};
};

class Graph {
 public:
  Node* add(Node node, const std::vector<Node*>& dependencies);
  void addEdge(Node* from, Node* to);
  void removeEdge(Node* from, Node* to);
  void requireOwn(const Node* node) const;
  const std::vector<Node*>& nodes() const { return order_; }

  UserObjects userObjects;

 private:
  std::vector<Node*> order_;
  std::map<const Node*, std::unique_ptr<Node>> owned_;
};

// A snapshot of a graph that can be launched.
class Executable {
 public:
  explicit Executable(const Graph& graph);

  // Submits every node at once, so that event nodes take effect in the order of launches. A launch
  // follows the one before it. The result finishes when the whole launch has.
  WorkRef launch(Context& context, std::vector<WorkRef> after);

 private:
  struct Step {
    Node node;
    std::vector<u32> after;  // earlier steps
  };

  std::vector<Step> steps_;
  UserObjects userObjects_;
  WorkRef lastLaunch_;
};

}  // namespace sim
