// Streams, and the rules of capture.
#pragma once

#include <thread>

#include "engine/graph.h"

namespace sim {

enum class CaptureMode : int { Global, ThreadLocal, Relaxed };

class Stream;

struct Capture {
  u64 id;
  CaptureMode mode;
  std::thread::id thread;
  Stream* origin;  // null once the capture has ended
  std::shared_ptr<Graph> graph;
  std::vector<Node*> branchEnds{};  // the last operation of each other stream
  bool isInvalid = false;
};

class Stream {
 public:
  // The legacy stream and the blocking streams of its context wait for each other.
  enum Kind { Legacy, Blocking, NonBlocking };

  Stream(Context& owner, Kind kind);
  Stream(const Stream&) = delete;
  ~Stream();

  // With `mayOverlap`, the operation may start once the one before it admits it.
  void enqueue(Recipe recipe, bool mayOverlap = false);
  void launch(Executable& executable);
  void record(const std::shared_ptr<Event>& event, bool isExternal);
  void wait(const std::shared_ptr<Event>& event, bool isExternal);

  // Both are subject to the rules of capture.
  bool isIdle();
  void synchronize();
  // Waits for the work so far, and throws the context's error if it has one.
  void drain();

  void beginCapture(CaptureMode mode);
  std::shared_ptr<Graph> endCapture();
  void updateFrontier(const std::vector<Node*>& nodes, bool replaces);
  // Whether using this stream would join a capture implicitly.
  bool isBarredByCapture() const;
  // Guards a call that cannot be captured.
  void requireNotCapturing();

  Context* const context;
  const u64 id = uniqueId();
  std::shared_ptr<Capture> capture;
  std::vector<Node*> frontier;  // what the next captured node depends on

 private:
  std::vector<WorkRef> implicitBlockers();
  void captureNode(Node node);
  void closeCapture();

  Kind kind_;
  WorkRef tail_;
};

// Sets this thread's mode, and returns the old one.
CaptureMode exchangeCaptureMode(CaptureMode mode);

// Guards a call that the capture modes may forbid.
void requireUnsafeCallsAllowed();
// Guards a call that waits for every stream of a context.
void requireNoCapture(const Context& context);
// Guards a call that asks whether an event has happened.
void requireObservable(const Event& event);

}  // namespace sim
