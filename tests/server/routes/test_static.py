def test_files_outside_the_page_directory_are_not_served(http):
    assert http.get("/page/..%2Fapp.py").status_code == 404
