// Where HIP's and RCCL's calls keep the arguments that the wait graph needs, as offsets into each
// call's struct. The SDK cannot be asked: the addresses it gives lie in a copy that is gone.
#pragma once

#include <cstdint>
#include <string_view>

namespace longpole::recorder::rocm {

inline constexpr int16_t kAbsent = -1;

enum class Effect : uint8_t {
  NONE,
  SUBMIT,  // to the default stream, if it has no other
  SUBMIT_BY_CONFIG,
  RECORD,
  WAIT,  // by a stream or by the host
  QUERY,
  SYNC_DEVICE,
  // The rest only change what handles mean.
  SET_DEVICE,
  CREATE_STREAM,
  DESTROY_STREAM,
  DESTROY_EVENT,
  BEGIN_CAPTURE,
  END_CAPTURE,
};

struct HipSignature {
  std::string_view name;  // also stands for its `_spt` form
  Effect effect = Effect::NONE;
  int16_t stream = kAbsent, event = kAbsent, flags = kAbsent;
};

inline constexpr HipSignature kHipSignatures[] = {
    {"hipDrvMemcpy3DAsync", Effect::SUBMIT, 8},
    {"hipExtLaunchKernel", Effect::SUBMIT, 48, 64},
    {"hipExtModuleLaunchKernel", Effect::SUBMIT, 40, 72},
    {"hipGraphLaunch", Effect::SUBMIT, 8},
    {"hipHccModuleLaunchKernel", Effect::SUBMIT, 40, 72},
    {"hipLaunchCooperativeKernel", Effect::SUBMIT, 48},
    {"hipLaunchKernel", Effect::SUBMIT, 48},
    {"hipMemPrefetchAsync", Effect::SUBMIT, 24},
    {"hipMemPrefetchAsync_v2", Effect::SUBMIT, 32},
    {"hipMemcpy2DAsync", Effect::SUBMIT, 56},
    {"hipMemcpy2DFromArrayAsync", Effect::SUBMIT, 64},
    {"hipMemcpy2DToArrayAsync", Effect::SUBMIT, 64},
    {"hipMemcpy3DAsync", Effect::SUBMIT, 8},
    {"hipMemcpy3DBatchAsync", Effect::SUBMIT, 32},
    {"hipMemcpy3DPeerAsync", Effect::SUBMIT, 8},
    {"hipMemcpyAsync", Effect::SUBMIT, 32},
    {"hipMemcpyAtoHAsync", Effect::SUBMIT, 32},
    {"hipMemcpyBatchAsync", Effect::SUBMIT, 64},
    {"hipMemcpyDtoDAsync", Effect::SUBMIT, 24},
    {"hipMemcpyDtoHAsync", Effect::SUBMIT, 24},
    {"hipMemcpyFromSymbolAsync", Effect::SUBMIT, 40},
    {"hipMemcpyHtoAAsync", Effect::SUBMIT, 32},
    {"hipMemcpyHtoDAsync", Effect::SUBMIT, 24},
    {"hipMemcpyParam2DAsync", Effect::SUBMIT, 8},
    {"hipMemcpyPeerAsync", Effect::SUBMIT, 40},
    {"hipMemcpyToSymbolAsync", Effect::SUBMIT, 40},
    {"hipMemcpyWithStream", Effect::SUBMIT, 32},
    {"hipMemset2DAsync", Effect::SUBMIT, 40},
    {"hipMemset3DAsync", Effect::SUBMIT, 64},
    {"hipMemsetAsync", Effect::SUBMIT, 24},
    {"hipMemsetD16Async", Effect::SUBMIT, 24},
    {"hipMemsetD2D16Async", Effect::SUBMIT, 40},
    {"hipMemsetD2D32Async", Effect::SUBMIT, 40},
    {"hipMemsetD2D8Async", Effect::SUBMIT, 40},
    {"hipMemsetD32Async", Effect::SUBMIT, 24},
    {"hipMemsetD8Async", Effect::SUBMIT, 24},
    {"hipModuleLaunchCooperativeKernel", Effect::SUBMIT, 40},
    {"hipModuleLaunchKernel", Effect::SUBMIT, 40},
    {"hipStreamBatchMemOp", Effect::SUBMIT, 0},
    {"hipStreamWaitValue32", Effect::SUBMIT, 0},
    {"hipStreamWaitValue64", Effect::SUBMIT, 0},
    {"hipStreamWriteValue32", Effect::SUBMIT, 0},
    {"hipStreamWriteValue64", Effect::SUBMIT, 0},
    {"hipDrvLaunchKernelEx", Effect::SUBMIT_BY_CONFIG},
    {"hipLaunchKernelExC", Effect::SUBMIT_BY_CONFIG},
    {"hipEventRecord", Effect::RECORD, 8, 0},
    {"hipEventRecordWithFlags", Effect::RECORD, 8, 0},
    {"hipEventSynchronize", Effect::WAIT, kAbsent, 0},
    {"hipStreamSynchronize", Effect::WAIT, 0},
    {"hipStreamWaitEvent", Effect::WAIT, 0, 8},
    {"hipEventQuery", Effect::QUERY, kAbsent, 0},
    {"hipStreamQuery", Effect::QUERY, 0},
    {"hipCtxSynchronize", Effect::SYNC_DEVICE},
    {"hipDeviceSynchronize", Effect::SYNC_DEVICE},
    {"hipSetDevice", Effect::SET_DEVICE},
    {"hipExtStreamCreateWithCUMask", Effect::CREATE_STREAM, 0},
    {"hipStreamCreate", Effect::CREATE_STREAM, 0},
    {"hipStreamCreateWithFlags", Effect::CREATE_STREAM, 0, kAbsent, 8},
    {"hipStreamCreateWithPriority", Effect::CREATE_STREAM, 0, kAbsent, 8},
    {"hipStreamDestroy", Effect::DESTROY_STREAM, 0},
    {"hipEventDestroy", Effect::DESTROY_EVENT, kAbsent, 0},
    {"hipStreamBeginCapture", Effect::BEGIN_CAPTURE, 0},
    {"hipStreamBeginCaptureToGraph", Effect::BEGIN_CAPTURE, 0},
    {"hipStreamEndCapture", Effect::END_CAPTURE, 0},
};

enum class RcclEffect : uint8_t { NONE, COMMUNICATE, JOIN, JOIN_ALL, SPLIT, LEAVE };

struct RcclSignature {
  std::string_view name;
  RcclEffect effect = RcclEffect::NONE;
  int16_t communicator = kAbsent;  // for the calls that make one, a pointer to it
  int16_t detail = kAbsent;        // the stream, the unique id, the count or the colour
  int16_t parent = kAbsent;
};

inline constexpr RcclSignature kRcclSignatures[] = {
    {"ncclAllGather", RcclEffect::COMMUNICATE, 32, 40},
    {"ncclAllReduce", RcclEffect::COMMUNICATE, 32, 40},
    {"ncclAllToAll", RcclEffect::COMMUNICATE, 32, 40},
    {"ncclAllToAllv", RcclEffect::COMMUNICATE, 56, 64},
    {"ncclBroadcast", RcclEffect::COMMUNICATE, 32, 40},
    {"ncclGather", RcclEffect::COMMUNICATE, 32, 40},
    {"ncclRecv", RcclEffect::COMMUNICATE, 24, 32},
    {"ncclReduce", RcclEffect::COMMUNICATE, 40, 48},
    {"ncclReduceScatter", RcclEffect::COMMUNICATE, 32, 40},
    {"ncclScatter", RcclEffect::COMMUNICATE, 32, 40},
    {"ncclSend", RcclEffect::COMMUNICATE, 24, 32},
    {"ncclCommInitRank", RcclEffect::JOIN, 0, 12},
    {"ncclCommInitRankConfig", RcclEffect::JOIN, 0, 12},
    {"ncclCommInitAll", RcclEffect::JOIN_ALL, 0, 8},
    {"ncclCommSplit", RcclEffect::SPLIT, 16, 8, 0},
    {"ncclCommAbort", RcclEffect::LEAVE, 0},
    {"ncclCommDestroy", RcclEffect::LEAVE, 0},
};

}  // namespace longpole::recorder::rocm
