//! Memory for a process that must not use the allocator.

use std::ffi::{c_char, c_void};
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::{ptr, slice};

use rustix::io::Result;
use rustix::mm::{self, MapFlags, ProtFlags};

pub struct Mapping<T> {
    start: *mut c_void,
    length: usize,
    item: PhantomData<T>,
}

impl Mapping<u8> {
    /// # Safety
    /// Nobody changes `file` from now on.
    pub unsafe fn of(file: OwnedFd) -> Result<Self> {
        let length = rustix::fs::fstat(&file)?.st_size as usize;
        let flags = MapFlags::PRIVATE | MapFlags::POPULATE;
        // SAFETY: the kernel chooses a free address.
        let start = unsafe { mm::mmap(ptr::null_mut(), length, ProtFlags::READ, flags, file, 0) }?;
        Ok(Self { start, length, item: PhantomData })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: that many bytes are mapped until this is dropped, and do not change.
        unsafe { slice::from_raw_parts(self.start.cast(), self.length) }
    }
}

impl Mapping<*const c_char> {
    /// All are null at first.
    pub fn pointers(length: usize) -> Result<Self> {
        let (size, access) = (length * size_of::<usize>(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses a free address.
        let start =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), size, access, MapFlags::PRIVATE) }?;
        Ok(Self { start, length, item: PhantomData })
    }

    pub fn slots(&mut self) -> &mut [*const c_char] {
        // SAFETY: that many are mapped until this is dropped, and zeroes are a valid pointer.
        unsafe { slice::from_raw_parts_mut(self.start.cast(), self.length) }
    }
}

impl<T> Drop for Mapping<T> {
    fn drop(&mut self) {
        // SAFETY: nothing borrows from it any more.
        let _ = unsafe { mm::munmap(self.start, self.length * size_of::<T>()) };
    }
}
