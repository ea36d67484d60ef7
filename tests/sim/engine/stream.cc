#include "engine/stream.h"

#include <algorithm>
#include <utility>

namespace sim {
namespace {

auto& streams = *new std::set<Stream*>;
thread_local CaptureMode threadMode = CaptureMode::Global;

[[noreturn]] void spoil(Capture& capture, Status status, const char* what) {
  capture.isInvalid = true;
  violate(status, "illegal during capture: %s", what);
}

void addMissing(std::vector<Node*>& to, const std::vector<Node*>& nodes) {
  for (Node* node : nodes) {
    if (std::count(to.begin(), to.end(), node) == 0) to.push_back(node);
  }
}

// Whether each of `nodes` is in `frontier` or comes before it.
bool covers(std::vector<Node*> frontier, const std::vector<Node*>& nodes) {
  std::set<Node*> seen;
  while (!frontier.empty()) {
    Node* node = frontier.back();
    frontier.pop_back();
    if (seen.insert(node).second) frontier.insert(frontier.end(), node->dependencies.begin(), node->dependencies.end());
  }
  return std::all_of(nodes.begin(), nodes.end(), [&](Node* node) { return seen.count(node) != 0; });
}

}  // namespace

Stream::Stream(Context& owner, Kind kind) : context(&owner), kind_(kind) { streams.insert(this); }

Stream::~Stream() {
  if (capture != nullptr && capture->origin == this) closeCapture();
  streams.erase(this);
}

bool Stream::isBarredByCapture() const {
  return kind_ == Legacy && std::any_of(streams.begin(), streams.end(), [&](const Stream* other) {
           return other->context == context && other->kind_ == Blocking && other->capture != nullptr;
         });
}

std::vector<WorkRef> Stream::implicitBlockers() {
  std::vector<WorkRef> blockers;
  if (kind_ == NonBlocking) return blockers;
  for (Stream* other : streams) {
    if (other->context != context || other->kind_ != (kind_ == Legacy ? Blocking : Legacy)) continue;
    if (other->capture != nullptr)
      spoil(*other->capture, CaptureImplicit, "the legacy stream joins a capturing stream");
    blockers.push_back(other->tail_);
  }
  return blockers;
}

void Stream::captureNode(Node node) {
  require(!capture->isInvalid, CaptureInvalidated);
  Node* added = capture->graph->add(std::move(node), frontier);
  std::vector<Node*>& ends = capture->branchEnds;
  for (Node* earlier : frontier) ends.erase(std::remove(ends.begin(), ends.end(), earlier), ends.end());
  if (capture->origin != this) ends.push_back(added);
  frontier = {added};
}

void Stream::enqueue(Recipe recipe, bool mayOverlap) {
  if (capture != nullptr) return captureNode({Node::Operation, context, std::move(recipe), nullptr});
  std::vector<WorkRef> after = implicitBlockers();
  if (!mayOverlap) after.push_back(tail_);
  tail_ = submit(*context, recipe(), after, mayOverlap ? tail_ : nullptr);
}

void Stream::launch(Executable& executable) {
  requireNotCapturing();
  std::vector<WorkRef> after = implicitBlockers();
  after.push_back(tail_);
  tail_ = executable.launch(*context, after);
}

void Stream::record(const std::shared_ptr<Event>& event, bool isExternal) {
  if (event->context != context)
    violate(InvalidHandle, "wrong context: the event and the stream belong to different ones");
  if (capture == nullptr) {
    require(!isExternal, IllegalState);
    std::vector<WorkRef> after = implicitBlockers();
    after.push_back(tail_);
    tail_ = event->record(after);
  } else if (isExternal) {
    captureNode({Node::EventRecord, context, nullptr, event});
  } else {
    require(!capture->isInvalid, CaptureInvalidated);
    event->capture = capture;
    event->frontier = frontier;
  }
}

void Stream::wait(const std::shared_ptr<Event>& event, bool isExternal) {
  if (isExternal) {
    require(capture != nullptr, IllegalState);
    return captureNode({Node::EventWait, context, nullptr, event});
  }
  if (event->capture != nullptr) {
    require(event->capture->origin != nullptr);
    if (kind_ == Legacy) spoil(*event->capture, CaptureImplicit, "the legacy stream waits for a captured event");
    if (capture != nullptr && capture != event->capture) spoil(*capture, CaptureMerge, "a wait joins two captures");
    capture = event->capture;
    updateFrontier(event->frontier, false);
  } else if (capture != nullptr) {
    if (event->work != nullptr) spoil(*capture, CaptureIsolation, "a wait for an event recorded outside the capture");
  } else {
    std::vector<WorkRef> after = implicitBlockers();
    after.insert(after.end(), {tail_, event->work});
    tail_ = submit(*context, nullptr, after);
  }
}

void Stream::requireNotCapturing() {
  if (capture != nullptr) spoil(*capture, CaptureUnsupported, "the stream is being captured");
}

bool Stream::isIdle() {
  requireNotCapturing();
  std::vector<WorkRef> blockers = implicitBlockers();
  requireUnsafeCallsAllowed();
  require(context->error == Success, context->error);
  return !isPending(tail_) && (kind_ != Legacy || std::none_of(blockers.begin(), blockers.end(), isPending));
}

void Stream::synchronize() {
  if (isIdle()) return;
  if (kind_ == Legacy) enqueue([] { return nullptr; });
  drain();
}

void Stream::drain() {
  Context& owner = *context;  // another thread may destroy the stream meanwhile
  awaitWork(tail_);
  require(owner.error == Success, owner.error);
}

void Stream::beginCapture(CaptureMode mode) {
  require(kind_ != Legacy, CaptureUnsupported);
  require(capture == nullptr, IllegalState);
  capture =
      std::make_shared<Capture>(Capture{uniqueId(), mode, std::this_thread::get_id(), this, std::make_shared<Graph>()});
}

void Stream::closeCapture() {
  std::shared_ptr<Capture> ended = capture;
  ended->origin = nullptr;
  ended->graph = nullptr;
  for (Stream* stream : streams) {
    if (stream->capture != ended) continue;
    stream->capture = nullptr;
    stream->frontier.clear();
  }
}

std::shared_ptr<Graph> Stream::endCapture() {
  require(capture != nullptr, IllegalState);
  if (capture->origin != this) spoil(*capture, CaptureUnmatched, "it ends in a stream that did not begin it");
  Capture ended = *capture;
  bool isJoined = covers(frontier, ended.branchEnds);
  closeCapture();
  if (ended.mode != CaptureMode::Relaxed && ended.thread != std::this_thread::get_id()) {
    spoil(ended, CaptureWrongThread, "it ends in a thread that did not begin it");
  }
  require(!ended.isInvalid, CaptureInvalidated);
  if (!isJoined) spoil(ended, CaptureUnjoined, "it ends with work in another stream that was not joined");
  return ended.graph;
}

void Stream::updateFrontier(const std::vector<Node*>& nodes, bool replaces) {
  require(capture != nullptr, IllegalState);
  require(!capture->isInvalid, CaptureInvalidated);
  for (Node* node : nodes) capture->graph->requireOwn(node);
  if (replaces) frontier.clear();
  addMissing(frontier, nodes);
}

CaptureMode exchangeCaptureMode(CaptureMode mode) { return std::exchange(threadMode, mode); }

void requireUnsafeCallsAllowed() {
  if (threadMode == CaptureMode::Relaxed) return;
  Capture* forbidding = nullptr;
  for (Stream* stream : streams) {
    Capture* capture = stream->capture.get();
    if (capture == nullptr || capture->mode == CaptureMode::Relaxed) continue;
    bool isGlobal = threadMode == CaptureMode::Global && capture->mode == CaptureMode::Global;
    if (capture->thread != std::this_thread::get_id() && !isGlobal) continue;
    capture->isInvalid = true;
    forbidding = capture;
  }
  if (forbidding != nullptr) spoil(*forbidding, CaptureUnsupported, "this thread's capture mode forbids the call");
}

void requireNoCapture(const Context& context) {
  for (Stream* stream : streams) {
    if (stream->context != &context || stream->capture == nullptr) continue;
    spoil(*stream->capture, CaptureUnsupported, "a stream of the context is being captured");
  }
}

void requireObservable(const Event& event) {
  if (event.capture != nullptr) {
    require(event.capture->origin != nullptr);
    spoil(*event.capture, CapturedEvent, "the event was last recorded in a capture");
  }
  requireUnsafeCallsAllowed();
}

}  // namespace sim
