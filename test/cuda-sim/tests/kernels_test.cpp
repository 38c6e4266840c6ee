// Whole kernels: control flow, cooperation between threads, and what must fail.
#include "test/cuda-sim/tests/device_test.h"

namespace cudasim {
namespace {

using testing::Each;
using testing::ElementsAre;

class Kernels : public DeviceTest {
protected:
  /// What each thread leaves in r0.
  std::vector<int32_t> results(unsigned threads, const std::string &body,
                               const char *declarations = "") {
    CUdeviceptr out = allocate(threads * 4);
    OK(launch(load(moduleOf(body + "st.global.b32 [mine], r0;", declarations)), out, threads));
    return download<int32_t>(out, threads);
  }

  /// Runs 64 threads, with a word of `out` for each.
  CUresult run(const char *body) {
    OK(launch(load(moduleOf(body)), allocate(256), 64));
    return cuStreamSynchronize(stream);
  }

  static CUresult tryToLoad(const std::string &text) {
    CUmodule module = nullptr;
    return cuModuleLoadDataEx(&module, text.c_str(), 0, nullptr, nullptr);
  }
};

TEST_F(Kernels, LanesLeaveALoopAtDifferentTimesAndMeetAgain) {
  // Lane t sums 1 to t, and then swaps with its neighbour.
  EXPECT_THAT(results(6, R"(mov.b32 r1, 0; mov.b32 r2, t;
      again: setp.eq.b32 p0, r2, 0; @p0 bra done;
      add.s32 r1, r1, r2; sub.s32 r2, r2, 1; bra.uni again;
      done: shfl.sync.bfly.b32 r0, r1, 1, 31, -1;)"),
              ElementsAre(1, 0, 6, 3, 15, 10));
}

TEST_F(Kernels, AShuffleWaitsForLanesThatAreLaterInTheCode) {
  EXPECT_THAT(results(2, R"(mov.b32 r1, 10; setp.eq.b32 p0, t, 1; @p0 bra aside;
      back: shfl.sync.bfly.b32 r0, r1, 1, 31, 3; bra done;
      aside: mov.b32 r1, 11; bra back;
      done:)"),
              ElementsAre(11, 10));
}

TEST_F(Kernels, ShufflesKeepToTheirSegment) {
  // 0x1C00 makes segments of four lanes.
  EXPECT_THAT(results(8, "shfl.sync.down.b32 r0, t, 1, 0x1C1F, -1;"),
              ElementsAre(1, 2, 3, 3, 5, 6, 7, 7));
  EXPECT_THAT(results(8, "shfl.sync.up.b32 r0|p0, t, 1, 0x1C00, -1; @!p0 mov.b32 r0, 9;"),
              ElementsAre(9, 0, 1, 2, 9, 4, 5, 6));
  EXPECT_THAT(results(8, "shfl.sync.idx.b32 r0, t, 2, 0x1C1F, -1;"),
              ElementsAre(2, 2, 2, 2, 6, 6, 6, 6));
  EXPECT_THAT(results(4, "setp.gt.u32 p0, t, 1; vote.sync.ballot.b32 r0, p0, -1;"), Each(12));
}

TEST_F(Kernels, WarpsMeetAtABarrier) {
  std::vector<int32_t> reversed = results(70, R"(.shared .b32 v[70]; mov.b64 d0, v;
      mad.wide.u32 d1, t, 4, d0; st.shared.b32 [d1], t;
      bar.sync 0;
      mad.wide.s32 d1, t, -4, d0; ld.shared.b32 r0, [d1+276];)");
  for (int thread = 0; thread < 70; ++thread)
    EXPECT_EQ(reversed[thread], 69 - thread);
}

TEST_F(Kernels, CallsTablesAndJumpTables) {
  const char *declarations = R"(.const .align 4 .b8 table[8] = {7, 0, 0, 0, 1, 1};
      .func (.param .b32 result) twice(.param .b32 x) {
        .reg .b32 r; ld.param.b32 r, [x]; add.s32 r, r, r; st.param.b32 [result], r; ret;
      })";
  EXPECT_THAT(results(2, R"(mov.b64 d0, table; mad.wide.u32 d0, t, 4, d0; ld.const.b32 r1, [d0];
      { .param .b32 a, b; st.param.b32 [a], r1; call.uni (b), twice, (a); ld.param.b32 r0, [b]; }
      ways: .branchtargets keep, negate;
      brx.idx t, ways;
      negate: neg.s32 r0, r0;
      keep:)",
                      declarations),
              ElementsAre(14, -514));
}

TEST_F(Kernels, EveryBlockRunsOnce) {
  CUdeviceptr out = upload(std::vector<int32_t>(5));
  OK(launch(load(moduleOf("mov.u32 r0, %ctaid.x; mad.wide.u32 d0, r0, 4, out;"
                          "red.global.add.u32 [d0], r0;")),
            out, 33, 5));
  EXPECT_THAT(download<int32_t>(out, 5), ElementsAre(0, 33, 66, 99, 132));
}

TEST_F(Kernels, AStoreOutOfBoundsLeavesAStickyError) {
  EXPECT_REFUSED(run("st.global.b32 [mine], 0; st.global.b32 [mine+4], 0;"),
                 CUDA_ERROR_ILLEGAL_ADDRESS,
                 "line 10, block (0, 0, 0), warp 1: lane 31 stores 4 bytes of global memory");
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(Kernels, ALoadBeforeTheStartFails) {
  EXPECT_REFUSED(run("ld.global.b32 r0, [mine]; ld.global.b32 r0, [mine+-4];"),
                 CUDA_ERROR_ILLEGAL_ADDRESS, "lane 0 loads");
}

TEST_F(Kernels, AMisalignedVectorFails) {
  EXPECT_REFUSED(run("ld.global.b32 r0, [out]; ld.global.v4.b32 {r0, r1, r2, r3}, [out+8];"),
                 CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned");
}

TEST_F(Kernels, SharedMemoryHasBounds) {
  EXPECT_REFUSED(run(".shared .b32 v; ld.shared.b32 r0, [v+4];"), CUDA_ERROR_ILLEGAL_ADDRESS,
                 "shared memory");
}

TEST_F(Kernels, AMissingBarrierFails) {
  EXPECT_REFUSED(run(".shared .b32 v; setp.eq.b32 p0, t, 0; @p0 st.shared.b32 [v], 1;"
                     "ld.shared.b32 r0, [v];"),
                 CUDA_ERROR_ILLEGAL_ADDRESS, "warps race");
}

TEST_F(Kernels, ABarrierThatALaneSkipsFails) {
  EXPECT_REFUSED(run("setp.eq.b32 p0, t, 3; @p0 ret; bar.sync 0;"), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "only lanes 0xfffffff7 reach a barrier");
}

TEST_F(Kernels, ABarrierThatAWarpSkipsFails) {
  EXPECT_REFUSED(run("setp.ge.u32 p0, t, 32; @p0 ret; bar.sync 0;"), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "not all warps");
}

TEST_F(Kernels, AShuffleThatANamedLaneSkipsFails) {
  EXPECT_REFUSED(run("setp.eq.b32 p0, t, 0; @p0 ret; shfl.sync.bfly.b32 r0, t, 2, 31, -1;"),
                 CUDA_ERROR_ILLEGAL_INSTRUCTION, "reach a shuffle");
}

TEST_F(Kernels, WhatIsNotKnownDoesNotLoad) {
  for (auto [body, words] : std::initializer_list<std::pair<const char *, const char *>>{
           {"frobnicate.b32 r0, r1;", "line 10: frobnicate.b32: unknown opcode"},
           {"add.sat.s32 r0, r1, r2;", "unknown modifier .sat"},
           {"fma.f32 r0, r1, r2, r3;", "unknown form"},
           {"cvt.f32.s32 r0, r1;", "unknown form"},
           {"add.s32 r0, r1;", "expected 3 operands"},
           {"add.s32 r0, r1, d0;", "d0 is not a register of the right size"},
           {"add.s32 r8, r1, r2;", "unknown name 'r8'"},
           {"mov.u32 r0, %clock;", "unknown name '%clock'"},
           {"bra nowhere;", "unknown label"},
           {".shared .b8 v[49153];", "the limit is 49152"},
           {"ld.global.b32 r0, [out", "expected ']'"}})
    EXPECT_REFUSED(tryToLoad(moduleOf(body)), CUDA_ERROR_INVALID_PTX, words);
  EXPECT_REFUSED(tryToLoad(moduleOf("", ".extern .func erf();")), CUDA_ERROR_INVALID_PTX,
                 "unresolved");
}

TEST_F(Kernels, TheTargetAndVersionMustSuitTheDevice) {
  auto header = [](const char *version, const char *target) {
    return fmt::format(".version {} .target {} .address_size 64 ", version, target);
  };
  OK(tryToLoad(header("8.1", "sm_80")));
  EXPECT_REFUSED(tryToLoad(header("8.6", "sm_100")), CUDA_ERROR_INVALID_PTX,
                 "does not run on sm_90");
  EXPECT_REFUSED(tryToLoad(header("7.0", "sm_90")), CUDA_ERROR_INVALID_PTX, "has no target");
  EXPECT_EQ(tryToLoad(header("9.9", "sm_90")), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  const char *large = ".entry e(.param .b8 table[4097]) {}";
  OK(tryToLoad(header("8.1", "sm_80") + large));
  EXPECT_REFUSED(tryToLoad(header("8.0", "sm_80") + large), CUDA_ERROR_INVALID_PTX,
                 "limit is 4096");
}

TEST_F(Kernels, TheGridAndBlockHaveLimits) {
  CUfunction function = load(moduleOf(""));
  EXPECT_REFUSED(launch(function, 0, 1025), CUDA_ERROR_INVALID_VALUE, "the block is 1025");
  EXPECT_REFUSED(launch(function, 0, 32, 0), CUDA_ERROR_INVALID_VALUE, "the grid is 0");
  function = load(".version 8.1 .target sm_80 .address_size 64 .entry test() .maxntid 64 {}");
  EXPECT_REFUSED(launch(function, 0, 65), CUDA_ERROR_INVALID_VALUE, "not compiled for");
}

} // namespace
} // namespace cudasim
