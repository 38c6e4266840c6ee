// Single opcodes, against values worked out by hand from the PTX manual.
#include "test/cuda-sim/tests/device_test.h"

namespace cudasim {
namespace {

/// The code leaves its result in h0, r0, d0 or p0, whichever it names first.
struct Case {
  const char *code;
  uint64_t expected;
};

class Opcodes : public DeviceTest {
protected:
  void check(std::initializer_list<Case> cases) {
    for (auto [code, expected] : cases) {
      SCOPED_TRACE(code);
      std::string_view text = code;
      size_t first =
          std::min({text.find("h0"), text.find("r0"), text.find(" d0"), text.find("p0")});
      const char *store = text[first] == 'h'   ? "st.global.b16 [out], h0;"
                          : text[first] == 'r' ? "st.global.b32 [out], r0;"
                          : text[first] == 'p' ? "@p0 st.global.b8 [out], 1;"
                                               : "st.global.b64 [out], d0;";
      CUdeviceptr out = upload<uint64_t>({0});
      OK(launch(load(moduleOf(fmt::format("{}; {}", code, store))), out, 1));
      EXPECT_EQ(fmt::format("{:#x}", download<uint64_t>(out, 1)[0]),
                fmt::format("{:#x}", expected));
    }
  }
};

TEST_F(Opcodes, IntegerArithmetic) {
  check({{"add.s32 r0, 2147483647, 1", 0x8000'0000},
         {"sub.s16 h0, 1, 3", 0xFFFE},
         {"mul.lo.s32 r0, 65537, 65537", 0x2'0001},
         {"mul.hi.s32 r0, -2, 3", 0xFFFF'FFFF},
         {"mul.hi.u32 r0, -2, 3", 2},
         {"mul.hi.u64 d0, -1, -1", 0xFFFF'FFFF'FFFF'FFFE},
         {"mul.wide.s16 r0, -2, 3", 0xFFFF'FFFA},
         {"mul.wide.u32 d0, -1, 2", 0x1'FFFF'FFFE},
         {"mad.lo.s64 d0, 3, 4, 5", 17},
         {"mad.wide.s32 d0, -1, 4, 3", ~uint64_t{}},
         {"div.s32 r0, -7, 2", 0xFFFF'FFFD},
         {"div.s32 r0, -2147483648, -1", 0x8000'0000},
         {"div.u16 h0, -7, 2", 0x7FFC},
         {"rem.s32 r0, -7, 2", 0xFFFF'FFFF},
         {"rem.u64 d0, 17, 5", 2},
         {"min.s32 r0, -1, 1", 0xFFFF'FFFF},
         {"min.u32 r0, -1, 1", 1},
         {"max.s16x2 r0, 0xFFFF0005, 0x00010002", 0x0001'0005},
         {"abs.s64 d0, -5", 5},
         {"neg.s16 h0, 1", 0xFFFF},
         {"sad.s32 r0, -3, 4, 10", 17},
         {"add.cc.u32 r1, -1, 1; addc.u32 r0, 5, 6", 12},
         {"sub.cc.u32 r1, 0, 1; subc.u32 r0, 9, 6", 2},
         {"mad.lo.cc.u32 r1, -1, 2, 2; madc.hi.u32 r0, -1, 2, 10", 12}});
}

TEST_F(Opcodes, Bits) {
  check({{"and.b32 r0, 12, 10", 8},
         {"xor.b64 d0, 12, 10", 6},
         {"not.b16 h0, 1", 0xFFFE},
         {"lop3.b32 r0, 0xF0, 0xCC, 0xAA, 0x96", 0x96},
         {"shl.b32 r0, 1, 32", 0},
         {"shl.b64 d0, 1, 40", 0x100'0000'0000},
         {"shr.s32 r0, -8, 100", 0xFFFF'FFFF},
         {"shr.u16 h0, -8, 1", 0x7FFC},
         {"shf.l.wrap.b32 r0, 0x80000001, 0x80000001, 33", 3},
         {"shf.r.clamp.b32 r0, 1, 2, 40", 2},
         {"bfe.u32 r0, 0xABCD, 4, 8", 0xBC},
         {"bfe.s32 r0, 0xABCD, 4, 8", 0xFFFF'FFBC},
         {"bfe.s32 r0, 0x80000000, 28, 8", 0xFFFF'FFF8},
         {"bfe.s32 r0, -1, 4, 0", 0},
         {"bfi.b32 r0, 0x12, 0xFFFF, 4, 8", 0xF12F},
         {"prmt.b32 r0, 0x44332211, 0x88776655, 0x0F41U", 0x11FF'5522},
         {"popc.b64 r0, -2", 63},
         {"clz.b32 r0, 0", 32},
         {"brev.b32 r0, 6", 0x6000'0000},
         {"bfind.s32 r0, -3", 1},
         {"bfind.shiftamt.u32 r0, 256", 23},
         {"mov.b64 d0, {1, 2}", 0x2'0000'0001},
         {"mov.b32 {_, h0}, 0x12345678", 0x1234}});
}

TEST_F(Opcodes, Comparisons) {
  check({{"setp.lt.s32 p0, -1, 1", 1},
         {"setp.lt.u32 p0, -1, 1", 0},
         {"setp.hs.u64 p0, 2, 2", 1},
         {"setp.ne.f32 p0, 0f7FC00000, 0f3F800000", 0},
         {"setp.neu.f32 p0, 0f7FC00000, 0f3F800000", 1},
         {"setp.geu.f32 p0, 0f00000000, 0f3F800000", 0},
         {"setp.nan.f64 p0, 0d7FF8000000000000, 0d0000000000000000", 1},
         {"setp.eq.f32 p0, 0f00000001, 0f80000000", 0},
         {"setp.eq.ftz.f32 p0, 0f00000001, 0f80000000", 1},
         {"mov.b16 h1, 0xBC00; mov.b16 h2, 0x3C00; setp.lt.f16 p0, h1, h2", 1},
         {"testp.finite.f32 p0, 0f7F800000", 0},
         {"mov.pred p1, -1; mov.pred p2, 0; and.pred p0, p1, !p2", 1},
         {"mov.pred p1, 0; selp.b32 r0, 3, 4, p1", 4}});
}

// 0f3F800000 is 1, 0f33800000 is 2^-24 (half its spacing), and 0f40400000 is 3.
TEST_F(Opcodes, FloatArithmetic) {
  check({{"add.rn.f32 r0, 0f3F800000, 0f33800000", 0x3F80'0000},
         {"add.rp.f32 r0, 0f3F800000, 0f33800000", 0x3F80'0001},
         {"sub.rm.f32 r0, 0fBF800000, 0f33800000", 0xBF80'0001},
         {"add.sat.f32 r0, 0f3F800000, 0f3F800000", 0x3F80'0000},
         {"mul.f32 r0, 0f00800000, 0f3F000000", 0x0040'0000},
         {"mul.ftz.f32 r0, 0f00800000, 0f3F000000", 0},
         // (1 + 2^-23) (1 - 2^-23) - 1 is -2^-46 only if the product is not rounded.
         {"fma.rn.f32 r0, 0f3F800001, 0f3F7FFFFE, 0fBF800000", 0xA880'0000},
         {"div.rn.f32 r0, 0f3F800000, 0f40400000", 0x3EAA'AAAB},
         {"div.rz.f32 r0, 0f3F800000, 0f40400000", 0x3EAA'AAAA},
         {"div.approx.f32 r0, 0f7F000000, 0f7F000000", 0},
         {"sqrt.rn.f64 d0, 0d4022000000000000", 0x4008'0000'0000'0000},
         {"rcp.approx.ftz.f64 d0, 0d4008000000000000", 0x3FD5'5555'0000'0000},
         {"rsqrt.approx.f32 r0, 0f40800000", 0x3F00'0000},
         {"ex2.approx.ftz.f32 r0, 0f40400000", 0x4100'0000},
         {"lg2.approx.f32 r0, 0f41000000", 0x4040'0000},
         {"min.f32 r0, 0f7FC00000, 0f40400000", 0x4040'0000},
         {"max.f32 r0, 0f40400000, 0f7FC00000", 0x4040'0000},
         {"max.NaN.f32 r1, 0f40400000, 0f7FC00000; testp.notanumber.f32 p0, r1", 1},
         {"min.f32 r0, 0f00000000, 0f80000000", 0x8000'0000},
         {"max.f32 r0, 0f80000000, 0f00000000", 0},
         {"neg.ftz.f32 r0, 0f00000001", 0x8000'0000},
         {"copysign.f32 r0, 0fBF800000, 0f40400000", 0xC040'0000},
         // 1 + 2^-11 is a tie in f16, and 1 + 1 is 2.
         {"mov.b32 r1, 0x3C003C00; mov.b32 r2, 0x3C001000; add.f16x2 r0, r1, r2", 0x4000'3C00},
         {"mov.b16 h1, 0x4040; fma.rn.bf16 h0, h1, h1, h1", 0x4140}});
}

TEST_F(Opcodes, Conversions) {
  check({{"mov.b32 r1, 0x180; cvt.s64.s8 d0, r1", 0xFFFF'FFFF'FFFF'FF80},
         {"cvt.u32.s16 r0, -1", 0xFFFF'FFFF},
         {"cvt.s32.u16 r0, -1", 0xFFFF},
         {"cvt.u16.u64 h0, 0x12345", 0x2345},
         {"cvt.rn.f32.s32 r0, 16777217", 0x4B80'0000},
         {"cvt.rp.f32.u32 r0, 16777217", 0x4B80'0001},
         {"cvt.rn.f32.u64 r0, -1", 0x5F80'0000},
         {"cvt.rz.f32.u64 r0, -1", 0x5F7F'FFFF},
         // 0f40200000 is 2.5.
         {"cvt.rni.s32.f32 r0, 0f40200000", 2},
         {"cvt.rmi.s32.f32 r0, 0fC0200000", 0xFFFF'FFFD},
         {"cvt.rpi.f32.f32 r0, 0f40200000", 0x4040'0000},
         {"cvt.rzi.u32.f32 r0, 0fC0200000", 0},
         {"cvt.rzi.s32.f32 r0, 0f7F800000", 0x7FFF'FFFF},
         {"cvt.rzi.s32.f32 r0, 0f7FC00000", 0},
         {"cvt.rzi.s64.f32 d0, 0f7FC00000", 0x8000'0000'0000'0000},
         {"cvt.sat.f32.f32 r0, 0f7FC00000", 0},
         {"cvt.f64.f32 d0, 0f40200000", 0x4004'0000'0000'0000},
         {"cvt.rp.f32.f64 r0, 0d3FF0000000000001", 0x3F80'0001},
         // 65520 is halfway from the largest f16 to 2^16; 2^-25 is half the smallest.
         {"cvt.rn.f16.f32 h0, 0f477FF000", 0x7C00},
         {"cvt.rz.f16.f32 h0, 0f7F000000", 0x7BFF},
         {"cvt.rn.f16.f32 h0, 0f33000000", 0},
         {"cvt.rn.f16.f32 h0, 0fB3000001", 0x8001},
         {"cvt.rn.f16.f64 h0, 0d3FF0020000000001", 0x3C01},
         {"cvt.rn.f16.s32 h0, -2", 0xC000},
         {"cvt.rn.bf16.f32 h0, 0f3F808000", 0x3F80},
         {"cvt.rn.bf16.f32 h0, 0f3F818000", 0x3F82},
         {"cvt.rn.bf16.f32 h0, 0f7F800001", 0x7FFF},
         {"cvt.rn.bf16x2.f32 r0, 0f3F800000, 0f40400000", 0x3F80'4040},
         {"mov.b16 h1, 1; cvt.f32.f16 r0, h1", 0x3380'0000},
         {"mov.b16 h1, 0xFC00; cvt.f32.f16 r0, h1", 0xFF80'0000},
         {"mov.b16 h1, 0x4040; cvt.f32.bf16 r0, h1", 0x4040'0000}});
}

TEST_F(Opcodes, Memory) {
  check({{".local .align 8 .b8 v[8]; st.local.v2.b32 [v], {1, 2}; ld.local.b64 d0, [v]",
          0x2'0000'0001},
         {".local .b8 v; st.local.b8 [v], 128; ld.local.s8 r0, [v]", 0xFFFF'FF80},
         {".local .b32 v; ld.local.b32 r0, [v]", 0xFFFF'FFFF},
         {".shared .b32 v; ld.shared.b32 r0, [v]", 0xFFFF'FFFF},
         {".shared .b32 v[2]; cvta.shared.u64 d1, v; st.b32 [d1+4], 7; ld.shared.b32 r0, [v+4]", 7},
         {".shared .b32 v; mov.b32 r1, v; add.s32 r1, r1, 4; st.shared.b32 [r1+-4], 7;"
          "ld.shared.b32 r0, [v]",
          7},
         {"red.global.add.u32 [out], 5; atom.global.cas.b32 r1, [out], 5, 6;"
          "atom.global.exch.b32 r0, [out], 0",
          6}});
}

} // namespace
} // namespace cudasim
