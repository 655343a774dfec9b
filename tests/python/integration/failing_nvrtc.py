"""A stand-in for NVRTC that compiles nothing, to provoke DeviceError on a real GPU."""

import ctypes
import subprocess

SOURCE = """
int attempts;
int nvrtcVersion(int* major, int* minor) { *major = 12; *minor = 0; return 0; }
int nvrtcGetNumSupportedArchs(int* count) { *count = 1; return 0; }
int nvrtcGetSupportedArchs(int* architectures) { *architectures = OLDEST; return 0; }
int nvrtcCompileProgram() { return ++attempts; }
"""
IDLE = ["CreateProgram", "DestroyProgram"] + [
    f"Get{output}{part}" for output in ("ProgramLog", "CUBIN", "PTX") for part in ("", "Size")
]


def build(folder, oldest_architecture=50):
    """Gives a library that transom takes for NVRTC, in a process that loads it before PyTorch."""
    driver = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(driver))
    library = folder / f"libnvrtc.so.{min(driver.value // 1000, 13)}"
    source = SOURCE + "".join(f"int nvrtc{name}() {{ return 0; }}\n" for name in IDLE)
    options = f"-DOLDEST={oldest_architecture}", f"-Wl,-soname,{library.name}"
    command = ["cc", "-shared", "-fPIC", *options, "-o", library, "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    return library
