#pragma once

#include "core/launch_filter.hpp"
#include "cuda/activities.hpp"
#include "cuda/calls.hpp"
#include "cuda/graphs.hpp"
#include "cuda/streams.hpp"

namespace longpole::recorder::cuda {

// What this process knows of CUDA.
struct Source {
  std::atomic<CUpti_SubscriberHandle> subscriber = nullptr;
  LaunchFilter filter;
  Streams streams;
  Captures captures;
  Graphs graphs;
  Calls calls{*this};
  Activities activities{*this};
};

// Null unless CUDA is being recorded. It is never freed.
inline constinit std::atomic<Source*> active_source = nullptr;

}  // namespace longpole::recorder::cuda
