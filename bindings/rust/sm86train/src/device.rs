use crate::error::{c_string, check, string_at};
use crate::{sys, Attributes, Error, Result, Tensor};
use std::ptr::{null, null_mut};
use std::sync::Arc;

#[derive(Debug)]
struct Handle(*mut sys::sm86t_device);

// SAFETY: a device may be used from several threads at once.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: nothing else holds this handle.
        unsafe { sys::sm86t_device_free(self.0) }
    }
}

/// A GPU, the emulator or the CPU. A clone is the same device.
#[derive(Clone, Debug)]
pub struct Device(Arc<Handle>);

impl Device {
    /// Opens "cuda:N", "emu", "cpu" or "auto".
    pub fn open(name: &str) -> Result<Self> {
        Self::open_with_threads(name, 0)
    }

    /// The same, with this many threads if it is the CPU. Zero is every core.
    pub fn open_with_threads(name: &str, threads: u32) -> Result<Self> {
        let name = c_string(name)?;
        let options = sys::sm86t_device_options { threads, ..Default::default() };
        let mut raw = null_mut();
        // SAFETY: every pointer is to a local.
        check(unsafe { sys::sm86t_device_open(&mut raw, name.as_ptr(), &options) })?;
        Ok(Device(Arc::new(Handle(raw))))
    }

    /// For calls through [`sys`]. It lasts as long as any clone does.
    pub fn as_raw(&self) -> *mut sys::sm86t_device {
        self.0 .0
    }

    /// "cpu", "emu" or "cuda:N": what "auto" came to.
    pub fn name(&self) -> Result<String> {
        let mut info = sys::sm86t_device_info::default();
        // SAFETY: the name belongs to the device, which is open.
        unsafe {
            check(sys::sm86t_device_describe(self.as_raw(), &mut info))?;
            Ok(string_at(info.name))
        }
    }

    /// Waits for the queued work, and fails if it met an index out of range.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the device is open.
        check(unsafe { sys::sm86t_device_synchronize(self.as_raw(), null_mut()) })
    }

    fn operand(&self, tensor: Option<&Tensor>) -> Result<*const sys::sm86t_tensor> {
        match tensor {
            Some(tensor) if tensor.device().as_raw() != self.as_raw() => {
                Err(Error::invalid("a tensor is on another device"))
            }
            Some(tensor) => Ok(tensor.as_raw()),
            None => Ok(null()),
        }
    }

    /// Queues one op. Operands are in the order of its contract, and `None` leaves one out.
    pub fn call(
        &self,
        contract: &str,
        inputs: &[Option<&Tensor>],
        outputs: &mut [Option<&mut Tensor>],
        attributes: &Attributes,
    ) -> Result<()> {
        let contract = c_string(contract)?;
        let inputs = inputs.iter().map(|input| self.operand(*input));
        let outputs = outputs.iter().map(|output| self.operand(output.as_deref()));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let op = sys::sm86t_op {
            contract: contract.as_ptr(),
            input_count: inputs.len() as u32,
            output_count: outputs.len() as u32,
            inputs: inputs.as_ptr(),
            outputs: outputs.as_ptr(),
            attributes: &attributes.0,
            ..Default::default()
        };
        // SAFETY: each tensor owns all the memory that it describes, and no output is shared.
        check(unsafe { sys::sm86t_call(self.as_raw(), &op, null_mut()) })
    }
}
