// Capture, graphs and user objects.
#include "cuda/driver.h"

namespace sim::cuda {
namespace {

Handles<Executable> executables("executable graph");
Handles<UserObject> userObjects("user object");

CaptureMode checked(CaptureMode mode) {
  require(mode >= CaptureMode::Global && mode <= CaptureMode::Relaxed);
  return mode;
}

std::vector<Node*> listOf(Node* const* nodes, size_t count) {
  require(nodes != nullptr || count == 0);
  return {nodes, nodes + count};
}

void addEventNode(Node::Kind kind, Node** node, Graph* graph, const std::vector<Node*>& after, Event* handle) {
  std::shared_ptr<Event> event = events.get(handle);
  required(node) = graphs.get(graph)->add({kind, event->context, nullptr, event}, after);
}

void editEdges(void (Graph::*edit)(Node*, Node*), Graph* graph, Node* const* from, Node* const* to, size_t count) {
  require((from != nullptr && to != nullptr) || count == 0);
  for (size_t i = 0; i < count; i++) (*graphs.get(graph).*edit)(from[i], to[i]);
}

}  // namespace

ENTRY_POINT cuThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  return call(__func__, [&] { *mode = exchangeCaptureMode(checked(required(mode))); });
}

ENTRY_POINT cuStreamBeginCapture_v2(Stream* handle, CaptureMode mode) {
  return call(__func__, [&] {
    Stream& stream = usableStream(handle);
    stream.beginCapture(checked(mode));
    graphs.add(stream.capture->graph);
  });
}

ENTRY_POINT cuStreamEndCapture(Stream* handle, Graph** graph) {
  return call(__func__, [&] {
    Stream& stream = streamOf(handle);
    setOptional(graph, nullptr);
    if (stream.capture != nullptr && stream.capture->origin == &stream) graphs.release(stream.capture->graph.get());
    std::shared_ptr<Graph> captured = stream.endCapture();
    if (graph != nullptr) *graph = graphs.add(captured);
  });
}

ENTRY_POINT cuStreamGetCaptureInfo_v2(Stream* handle, int* status, u64* id, Graph** graph, Node*** frontier,
                                      size_t* count) {
  constexpr int None = 0, Active = 1, Invalidated = 2;
  return call(__func__, [&] {
    Stream& stream = streamOf(handle);
    require(!stream.isBarredByCapture(), CaptureImplicit);
    required(status) = stream.capture == nullptr ? None : stream.capture->isInvalid ? Invalidated : Active;
    if (*status != Active) return;
    setOptional(id, stream.capture->id);
    setOptional(graph, stream.capture->graph.get());
    setOptional(frontier, stream.frontier.data());
    setOptional(count, stream.frontier.size());
  });
}

ENTRY_POINT cuStreamIsCapturing(Stream* stream, int* status) {
  return cuStreamGetCaptureInfo_v2(stream, status, nullptr, nullptr, nullptr, nullptr);
}

ENTRY_POINT cuStreamUpdateCaptureDependencies(Stream* stream, Node* const* nodes, size_t count, u32 replaces) {
  return call(__func__, [&] {
    require(replaces <= 1);
    streamOf(stream).updateFrontier(listOf(nodes, count), replaces);
  });
}

ENTRY_POINT cuGraphCreate(Graph** graph, u32) {
  return call(__func__, [&] { required(graph) = graphs.add(std::make_shared<Graph>()); });
}

ENTRY_POINT cuGraphDestroy(Graph* graph) {
  return call(__func__, [&] { graphs.release(graph); });
}

ENTRY_POINT cuGraphGetNodes(Graph* graph, Node** nodes, size_t* count) {
  return call(__func__, [&] {
    const std::vector<Node*>& all = graphs.get(graph)->nodes();
    required(count) = nodes != nullptr ? std::min(*count, all.size()) : all.size();
    if (nodes != nullptr) std::copy(all.begin(), all.begin() + *count, nodes);
  });
}

ENTRY_POINT cuGraphAddEventRecordNode(Node** node, Graph* graph, Node* const* after, size_t count, Event* event) {
  return call(__func__, [&] { addEventNode(Node::EventRecord, node, graph, listOf(after, count), event); });
}

ENTRY_POINT cuGraphAddEventWaitNode(Node** node, Graph* graph, Node* const* after, size_t count, Event* event) {
  return call(__func__, [&] { addEventNode(Node::EventWait, node, graph, listOf(after, count), event); });
}

ENTRY_POINT cuGraphAddDependencies(Graph* graph, Node* const* from, Node* const* to, size_t count) {
  return call(__func__, [&] { editEdges(&Graph::addEdge, graph, from, to, count); });
}

ENTRY_POINT cuGraphRemoveDependencies(Graph* graph, Node* const* from, Node* const* to, size_t count) {
  return call(__func__, [&] { editEdges(&Graph::removeEdge, graph, from, to, count); });
}

ENTRY_POINT cuGraphInstantiateWithFlags(Executable** executable, Graph* graph, u64) {
  return call(__func__, [&] {
    currentContext();
    required(executable) = executables.add(std::make_shared<Executable>(*graphs.get(graph)));
  });
}

ENTRY_POINT cuGraphUpload(Executable* executable, Stream* stream) {
  return call(__func__, [&] {
    usableStream(stream);
    executables.get(executable);
  });
}

ENTRY_POINT cuGraphLaunch(Executable* executable, Stream* stream) {
  return call(__func__, [&] { usableStream(stream).launch(*executables.get(executable)); });
}

ENTRY_POINT cuGraphExecDestroy(Executable* executable) {
  return call(__func__, [&] { executables.release(executable); });
}

ENTRY_POINT cuUserObjectCreate(UserObject** handle, void* argument, void (*destroy)(void*), u32 references, u32 flags) {
  constexpr u32 NoDestructorSync = 1;
  return call(__func__, [&] {
    require(handle != nullptr && destroy != nullptr && references != 0 && flags == NoDestructorSync);
    auto object = std::make_shared<UserObject>([destroy, argument] { destroy(argument); });
    for (u32 i = 0; i < references; i++) *handle = userObjects.add(object);
  });
}

ENTRY_POINT cuUserObjectRelease(UserObject* object, u32 references) {
  return call(__func__, [&] {
    for (u32 i = 0; i < references; i++) userObjects.release(object);
  });
}

ENTRY_POINT cuGraphRetainUserObject(Graph* graph, UserObject* object, u32 references, u32 moves) {
  return call(__func__, [&] {
    require(references != 0 && moves <= 1);
    graphs.get(graph)->userObjects.push_back(userObjects.get(object));
    for (u32 i = 0; i < references * moves; i++) userObjects.release(object);
  });
}

}  // namespace sim::cuda
