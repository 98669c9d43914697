//! The library's search for a batch's bad records.

use pyo3::prelude::*;

#[pyclass(module = "remand._native")]
pub(crate) struct BatchSearch(remand::BatchSearch);

#[pymethods]
impl BatchSearch {
    #[new]
    fn new(records: usize) -> BatchSearch {
        BatchSearch(remand::BatchSearch::new(records))
    }

    fn next_write(&self) -> Option<(usize, usize)> {
        self.0.next_write().map(|range| (range.start, range.end))
    }

    fn succeeded(&mut self) {
        self.0.succeeded();
    }

    fn failed(&mut self, named: Option<usize>) -> Option<usize> {
        self.0.failed(named)
    }

    fn skip(&mut self, index: usize) {
        self.0.skip(index);
    }
}
