// Asks the driver itself: the runtime refuses every question when the driver is too old.
#include "cuda/driver.h"

#include <cuda.h>
#include <dlfcn.h>

#include <sstream>

namespace jaxpad::cuda {
namespace {

// Older drivers take only 4 KiB of kernel parameters.
constexpr int kOldestDriver = 12010;

std::string version_name(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

// A capability is numbered as in sm_90. Machine code runs on later cards of the same major
// version. PTX runs on any later card, if the driver is new enough to compile it.
bool serves(const std::string& architectures, int capability, bool compiles_ptx) {
  std::istringstream names(architectures);
  for (std::string name; names >> name;) {
    const int built = std::stoi(name.substr(name.find('_') + 1));
    const bool is_ptx = name.starts_with("compute_");
    if (built <= capability && (is_ptx ? compiles_ptx : built / 10 == capability / 10)) return true;
  }
  return false;
}

template <class Function, class... Arguments>
CUresult call(void* driver, const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(dlsym(driver, name));
  return function ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
}

#define JAXPAD_ASK_DRIVER(name, ...)                                                        \
  if (const CUresult error = call<decltype(name)>(driver, #name, __VA_ARGS__)) {            \
    return "the NVIDIA driver's " #name " failed with CUDA error " + std::to_string(error); \
  }

}  // namespace

std::optional<std::string> unavailable_reason(const std::string& architectures) {
  // Never closed: an initialised driver cannot be unloaded.
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr) return "no NVIDIA driver is installed (libcuda.so.1 did not load)";

  int version = 0, cards = 0;
  JAXPAD_ASK_DRIVER(cuDriverGetVersion, &version);
  if (version / 1000 < CUDA_VERSION / 1000 || version < kOldestDriver) {
    return "the NVIDIA driver supports CUDA " + version_name(version) +
           " but jaxpad was built with CUDA " + version_name(CUDA_VERSION) +
           ", so update the driver" +
           (version < kOldestDriver ? "" : ", or reinstall jaxpad with JAXPAD_CUDA_VERSION=12");
  }
  if (call<decltype(cuInit)>(driver, "cuInit", 0u) == CUDA_ERROR_NO_DEVICE) {
    return "no NVIDIA GPU is visible";
  }
  JAXPAD_ASK_DRIVER(cuInit, 0u);
  JAXPAD_ASK_DRIVER(cuDeviceGetCount, &cards);
  for (int card = 0; card < cards; ++card) {
    CUdevice device;
    int major = 0, minor = 0;
    JAXPAD_ASK_DRIVER(cuDeviceGet, &device, card);
    JAXPAD_ASK_DRIVER(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                      device);
    JAXPAD_ASK_DRIVER(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                      device);
    const int capability = 10 * major + minor;
    if (serves(architectures, capability, version >= CUDA_VERSION)) continue;
    const std::string number = std::to_string(capability);
    const std::string mend = capability < 75
                                 ? "hide it with CUDA_VISIBLE_DEVICES (the kernels need sm_75)"
                                 : "reinstall jaxpad with JAXPAD_CUDA_ARCHITECTURES=" + number;
    return "GPU " + std::to_string(card) + " is sm_" + number + " but jaxpad was built for " +
           architectures + ", so " + mend;
  }
  return std::nullopt;
}

}  // namespace jaxpad::cuda
